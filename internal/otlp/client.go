// Package otlp sends traces and logs to a collector by OTLP/HTTP, in protobuf.
// The standard OTEL_EXPORTER_OTLP_* variables configure it.
package otlp

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"google.golang.org/protobuf/proto"
)

const maxAnswer = 64 << 10

// Client posts one signal to one collector.
type Client struct {
	url     string
	headers http.Header
	http    *http.Client
}

// Send posts request once. It returns nil only if the collector took it, and gave response.
func (c *Client) Send(ctx context.Context, request, response proto.Message) error {
	body, err := proto.Marshal(request)
	if err != nil {
		return err
	}
	answer, err := c.post(ctx, body)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return fmt.Errorf("the collector cannot be reached: %w", failed.Err) // without the URL, which may hold a secret
	} else if err != nil {
		return err
	}
	if proto.Unmarshal(answer, response) != nil {
		return errors.New("the answer is not OTLP; check that the endpoint is a collector's HTTP port, usually 4318")
	}
	return nil
}

func (c *Client) post(ctx context.Context, body []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = c.headers.Clone()
	response, err := c.http.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if code := response.StatusCode; code/100 != 2 {
		return nil, fmt.Errorf("the collector answered %d %s", code, http.StatusText(code))
	}
	return io.ReadAll(io.LimitReader(response.Body, maxAnswer))
}
