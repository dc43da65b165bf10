package devca

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
)

// Step is one of the three steps of a CA rotation. No call fails if every
// workload has read its files after one step and before the next.
type Step string

// The steps, in order.
const (
	// AddRoot adds a new root to every bundle.
	AddRoot Step = "add"
	// SwitchRoot makes the new root the issuer, and has it sign every certificate
	// again. Keys and expiry times stay, so revoked and expired ones remain so.
	SwitchRoot Step = "switch"
	// RetireRoot takes the old root out of every bundle but [CA.AuditBundleFile].
	RetireRoot Step = "retire"
)

func (s *state) nextStep() Step {
	switch {
	case s.Next != nil:
		return SwitchRoot
	case s.Previous != nil:
		return RetireRoot
	}
	return AddRoot
}

// Rotate takes one step of a rotation. A step that failed can be taken again.
func (ca *CA) Rotate(step Step) error {
	return ca.withState(func(dir *os.Root, s *state) error {
		if next := s.nextStep(); step != next {
			return fmt.Errorf("the next step of the rotation in %s is %q, not %q", ca.dir, next, step)
		}
		leaves, err := s.issued(dir)
		if err != nil {
			return err
		}
		if err := s.advance(); err != nil {
			return err
		}
		for name, leaf := range leaves {
			if err := s.update(dir, name, leaf, step); err != nil {
				return err
			}
		}
		if err := s.writeRoots(dir); err != nil {
			return err
		}
		return s.save(dir)
	})
}

func (s *state) advance() error {
	switch s.nextStep() {
	case AddRoot:
		next, err := newRoot(s.Domain)
		s.Next = &next
		return err
	case SwitchRoot:
		s.Previous, s.Issuing, s.Next = s.Issuing.Cert, *s.Next, nil
	case RetireRoot:
		s.Retired, s.Previous = append(s.Retired, s.Previous), nil
	}
	return nil
}

// update brings one workload's directory in line with a step.
func (s *state) update(dir *os.Root, name string, leaf *x509.Certificate, step Step) error {
	if step != SwitchRoot {
		return writeCertificates(dir, path.Join(name, svidBundleFile), s.trusted()...)
	}
	template := leafTemplate(leaf.URIs[0], leaf.NotAfter)
	template.NotBefore = leaf.NotBefore
	cert, err := s.Issuing.sign(template, leaf.PublicKey)
	if err != nil {
		return err
	}
	return writeCertificates(dir, path.Join(name, svidFile), cert.Raw)
}

// issued finds the certificates under dir that a trusted root has signed, by
// the directory that holds them. Any others are not this CA's to sign again.
func (s *state) issued(dir *os.Root) (map[string]*x509.Certificate, error) {
	leaves := map[string]*x509.Certificate{}
	err := fs.WalkDir(dir.FS(), ".", func(file string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Name() != svidFile {
			return err
		}
		text, err := dir.ReadFile(file)
		if leaf := s.ownLeaf(text); leaf != nil {
			leaves[path.Dir(file)] = leaf
		}
		return err
	})
	return leaves, err
}

func (s *state) ownLeaf(text []byte) *x509.Certificate {
	block, _ := pem.Decode(text)
	if block == nil {
		return nil
	}
	leaf, err := x509.ParseCertificate(block.Bytes)
	if err != nil || len(leaf.URIs) != 1 || !slices.ContainsFunc(s.trusted(), func(der []byte) bool {
		root, err := x509.ParseCertificate(der)
		return err == nil && leaf.CheckSignatureFrom(root) == nil
	}) {
		return nil
	}
	return leaf
}
