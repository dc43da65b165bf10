package audit

import (
	"errors"
	"io"
	"os"
	"path/filepath"
)

// syncDir makes the creation, renaming and deletion of files in dir durable.
func syncDir(dir string) error {
	if filepath.Separator == '\\' {
		return nil // Windows cannot sync a directory, and journals these itself
	}
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// replaceFile puts a private file in place whole or not at all.
func replaceFile(path string, content io.Reader) error {
	f, err := os.OpenFile(path+".tmp", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(f, content)
	if err = errors.Join(err, f.Sync(), f.Close()); err != nil {
		_ = os.Remove(f.Name())
		return err
	}
	return os.Rename(f.Name(), path)
}
