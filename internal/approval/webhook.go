package approval

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/postern/postern/internal/store"
)

const (
	webhookTopic   = "webhook"
	webhookTimeout = 10 * time.Second
	// webhookPatience is how long an announcement is retried.
	webhookPatience = 24 * time.Hour
	minSecret       = 16
)

// Webhook posts announcements, signed in the manner of Standard Webhooks.
type Webhook struct {
	url, secretFile string
	client          *http.Client
}

// NewWebhook checks the secret. It is read again for each post, so it can be rotated.
func NewWebhook(url, secretFile string) (*Webhook, error) {
	noRedirect := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	w := &Webhook{url, secretFile, &http.Client{CheckRedirect: noRedirect}}
	_, err := w.secret()
	return w, err
}

func (w *Webhook) secret() ([]byte, error) {
	text, err := os.ReadFile(w.secretFile)
	if err != nil {
		return nil, fmt.Errorf("reading the webhook's secret: %w", err)
	}
	secret := bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\ufeff")))
	if encoded, ok := bytes.CutPrefix(secret, []byte("whsec_")); ok {
		if secret, err = base64.StdEncoding.AppendDecode(nil, encoded); err != nil {
			return nil, fmt.Errorf("%s: what follows whsec_ must be base64: %w", w.secretFile, err)
		}
	}
	if len(secret) < minSecret {
		return nil, fmt.Errorf("%s: the webhook's secret needs at least %d bytes; make one with `openssl rand -hex 32`", w.secretFile, minSecret)
	}
	return secret, nil
}

// announcement holds nothing that the caller chose: no argument, message, session or task.
type announcement struct {
	Version   int       `json:"version"`
	Type      string    `json:"type"`
	ID        string    `json:"approval_id"`
	Tool      string    `json:"tool"`
	Caller    string    `json:"caller"`
	Rules     []string  `json:"rules"`
	Approvers []string  `json:"approvers"`
	Risk      float64   `json:"risk"`
	Expires   time.Time `json:"expires"`
	// Text is what chat services show.
	Text string `json:"text"`
}

var chatMarkup = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

func (l *Ledger) announce(tx *store.Tx, r *record, event string) error {
	if l.options.Webhook == nil {
		return nil
	}
	a := announcement{
		Version: 1, Type: event, ID: r.id, Tool: r.Call.Service + "/" + r.Call.Tool, Caller: r.Call.Caller.Name,
		Approvers: r.Audience.Approvers, Risk: r.Risk, Expires: r.Expires,
	}
	for _, ask := range r.Asks {
		a.Rules = append(a.Rules, ask.Rule)
	}
	a.Text = chatMarkup.Replace(fmt.Sprintf("%s waits for approval to call %s: sidecar approvals show %s", a.Caller, a.Tool, a.ID))
	return tx.Send(webhookTopic, encode(a))
}

func (l *Ledger) deliver(ctx context.Context, m store.Message) error {
	err := l.options.Webhook.post(ctx, m)
	if err != nil && m.Age > webhookPatience {
		l.options.Log.Error("giving up on a webhook", zap.String("id", m.ID), zap.Error(err))
		return nil
	}
	return err
}

func (w *Webhook) post(ctx context.Context, m store.Message) error {
	secret, err := w.secret()
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, w.url, bytes.NewReader(m.Payload))
	if err != nil {
		return errors.New("the webhook's URL is malformed")
	}
	timestamp, mac := strconv.FormatInt(time.Now().Unix(), 10), hmac.New(sha256.New, secret)
	fmt.Fprintf(mac, "%s.%s.%s", m.ID, timestamp, m.Payload)
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Webhook-Id", m.ID)
	request.Header.Set("Webhook-Timestamp", timestamp)
	request.Header.Set("Webhook-Signature", "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)))
	response, err := w.client.Do(request)
	if err != nil {
		if withURL, ok := errors.AsType[*url.Error](err); ok {
			err = withURL.Err // the URL of a chat hook is a secret
		}
		return fmt.Errorf("posting to the webhook: %w", err)
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("the webhook answered with status %d", response.StatusCode)
	}
	return nil
}
