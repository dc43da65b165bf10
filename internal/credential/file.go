package credential

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"
)

// rereadAfter bounds how long a changed file goes unnoticed. The content is
// read, since a swapped file may have the same size and time.
const rereadAfter = 250 * time.Millisecond

// file is a secret in a file. While the file is missing or empty, as it is in
// the middle of some updates, its last value stays.
type file struct {
	set  *Set
	path string

	mu      sync.Mutex
	value   string
	readAt  time.Time
	failing bool
}

func (s *Set) newFile(path string) *file { return &file{set: s, path: path} }

func (f *file) read() (string, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.value != "" && time.Since(f.readAt) < rereadAfter {
		return f.value, nil
	}
	value, err := readSecret(f.path)
	switch {
	case err == nil:
		f.value = value
	case f.value == "":
		return "", err
	case !f.failing:
		f.set.log.Warn("a credential's file is unusable, so its last value stays in use", zap.Error(err))
	}
	f.readAt, f.failing = time.Now(), err != nil
	return f.value, nil
}

func readSecret(path string) (string, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	value := strings.TrimSpace(strings.TrimPrefix(string(data), "\uFEFF"))
	if value == "" {
		return "", fmt.Errorf("%s is empty", path)
	}
	return value, nil
}
