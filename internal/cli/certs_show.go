package cli

import (
	"crypto/x509"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/postern/postern/pkg/authn"
	"github.com/postern/postern/pkg/authn/devca"
)

type certificateInfo struct {
	File      string    `json:"file"`
	Subject   string    `json:"subject"`
	CA        bool      `json:"ca"`
	NotBefore time.Time `json:"not_before"`
	NotAfter  time.Time `json:"not_after"`
	KeyHash   string    `json:"key_hash"`
}

func certsShowCommand() *cobra.Command {
	return &cobra.Command{
		Use: "show DIR|FILE", Short: "Show certificates' subjects, expiry and key hashes (for revoked_keys)", Args: cobra.ExactArgs(1),
		Long: `Show the certificates in a workload's directory, a development CA's directory,
a PEM file or a SPIFFE bundle. They are not verified.`,
		RunE: func(cmd *cobra.Command, args []string) error {
			certs, err := describeCertificates(args[0])
			if err != nil {
				return err
			}
			if wantsJSON(cmd) {
				return printJSON(cmd, map[string]any{"certificates": certs})
			}
			rows := [][]string{{"SUBJECT", "KIND", "EXPIRES", "KEY HASH"}}
			for _, cert := range certs {
				rows = append(rows, cert.row())
			}
			return printTable(cmd, rows)
		},
	}
}

func (c certificateInfo) row() []string {
	kind, expires := "leaf", c.NotAfter.Format(time.RFC3339)
	if c.CA {
		kind = "CA"
	}
	if time.Now().After(c.NotAfter) {
		expires += " (expired)"
	}
	return []string{c.Subject, kind, expires, c.KeyHash}
}

func describeCertificates(path string) ([]certificateInfo, error) {
	file, err := certificateFileAt(path)
	if err != nil {
		return nil, err
	}
	certs, err := authn.ReadCertificates(file)
	var infos []certificateInfo
	for _, cert := range certs {
		infos = append(infos, certificateInfo{file, certificateSubject(cert), cert.IsCA, cert.NotBefore, cert.NotAfter, authn.KeyHash(cert)})
	}
	return infos, err
}

func certificateFileAt(path string) (string, error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return path, err
	}
	if ca, err := devca.Open(path); err == nil {
		return ca.BundleFile(), nil
	}
	files, err := authn.FilesIn(path)
	return files.Cert, err
}

func certificateSubject(cert *x509.Certificate) string {
	if len(cert.URIs) == 1 {
		return cert.URIs[0].String()
	}
	return cert.Subject.String()
}
