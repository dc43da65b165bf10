package export

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/go-json-experiment/json"

	"github.com/postern/postern/pkg/audit"
)

const positionVersion = 1

// position is the content of a position file.
type position struct {
	Version int           `json:"version"`
	After   audit.Receipt `json:"after"`
}

// loadPosition returns the zero Receipt, which is the start of the log, if there is no usable file.
func loadPosition(path string) (audit.Receipt, error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return audit.Receipt{}, nil
	} else if err != nil {
		return audit.Receipt{}, err
	}
	var p position
	if json.Unmarshal(text, &p) != nil || p.Version != positionVersion {
		return audit.Receipt{}, fmt.Errorf("%s is not a position of version %d", path, positionVersion)
	}
	return p.After, nil
}

// savePosition does not sync: a position lost in a power cut only repeats records.
func savePosition(path string, after audit.Receipt) error {
	text, err := json.Marshal(position{positionVersion, after})
	if err != nil {
		return err
	}
	if err := os.WriteFile(path+".tmp", text, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".tmp", path)
}
