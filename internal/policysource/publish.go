package policysource

import (
	"context"
	"fmt"
	"net/http"
	"regexp"

	"github.com/postern/postern/internal/kube"
	"github.com/postern/postern/pkg/policy"
)

// NoVersion is the version of a ConfigMap that does not exist, or has no policy in it.
const NoVersion = "none"

// Edition is one version of a policy.
type Edition struct {
	// Version is the policy's hash, or NoVersion, or "invalid:" and the ConfigMap's resource version.
	Version string
	// Files and Policy are nil if there is no valid policy.
	Files  []policy.File
	Policy *policy.Policy
}

// IsVersion reports whether text has the form of an Edition's Version.
func IsVersion(text string) bool {
	return text == NoVersion || regexp.MustCompile(`^(sha256:[0-9a-f]{64}|invalid:.+)$`).MatchString(text)
}

// NewEdition compiles files.
func NewEdition(files []policy.File) (Edition, error) {
	compiled, err := policy.Compile(files...)
	if err != nil {
		return Edition{}, err
	}
	return Edition{compiled.Hash(), files, compiled}, nil
}

// Release is the replacement of what a ConfigMap holds by another policy.
type Release struct {
	Old, New Edition

	client *kube.Client
	ref    kube.Ref
	stored *kube.ConfigMap
	packed []byte
}

// Prepare reads the ConfigMap and checks that next fits in one. It writes nothing.
func Prepare(ctx context.Context, client *kube.Client, ref kube.Ref, next Edition) (_ *Release, err error) {
	r := &Release{New: next, client: client, ref: ref}
	if r.packed, err = pack(next.Files); err != nil {
		return nil, err
	}
	return r, r.read(ctx)
}

func (r *Release) read(ctx context.Context) error {
	snapshot, err := r.client.Get(ctx, r.ref)
	if err != nil {
		return fmt.Errorf("ConfigMap %s cannot be read: %w", r.ref, err)
	}
	r.stored, r.Old = snapshot.ConfigMap, Edition{Version: NoVersion}
	if len(policyKeys(r.stored)) == 0 {
		return nil
	}
	files, err := unpack(r.ref, r.stored)
	if err == nil {
		r.Old, err = NewEdition(files)
	}
	if err != nil {
		r.Old.Version = "invalid:" + r.stored.Version()
	}
	return nil
}

// Needless reports whether the ConfigMap has the new policy already.
func (r *Release) Needless() bool { return r.Old.Version == r.New.Version }

// Match fails unless the ConfigMap has the expected version, or the new one already.
func (r *Release) Match(expected string) error {
	if r.Needless() || r.Old.Version == expected {
		return nil
	}
	return fmt.Errorf("ConfigMap %s has the version %s, not %s, so nothing was published; merge what has changed, review it with --dry-run, and give that version to --if-match",
		r.ref, r.Old.Version, expected)
}

// Publish writes the new policy over the expected version and no other, however many publish at once.
// If the release is or turns out to be Needless, it writes nothing.
func (r *Release) Publish(ctx context.Context, expected string) error {
	for attempts := 1; ; attempts++ {
		if err := r.Match(expected); err != nil || r.Needless() {
			return err
		}
		err := r.client.Put(ctx, r.ref, r.stored, archiveKey, r.packed, policyKeys(r.stored))
		switch code := kube.Code(err); {
		case err == nil:
			return nil
		case code/100 != 4:
			return fmt.Errorf("%w; the policy may or may not be published, and it is safe to run this again", err)
		case code != http.StatusConflict || attempts == 5:
			return fmt.Errorf("nothing was published to ConfigMap %s: %w", r.ref, err)
		}
		if err := r.read(ctx); err != nil { // perhaps only a label has changed
			return err
		}
	}
}
