package kube

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json"
)

// MaxData is the most bytes that a ConfigMap can hold.
const MaxData = 1 << 20

// Ref names a ConfigMap.
type Ref struct{ namespace, name string }

func (r Ref) String() string { return r.namespace + "/" + r.name }

// UnmarshalText reads NAMESPACE/NAME.
func (r *Ref) UnmarshalText(text []byte) error {
	const label = `[a-z0-9]([-a-z0-9]*[a-z0-9])?`
	namespace, name, _ := strings.Cut(string(text), "/")
	if valid, _ := regexp.Match(`^`+label+`/`+label+`(\.`+label+`)*$`, text); !valid || len(namespace) > 63 || len(name) > 253 {
		return fmt.Errorf("%.80q does not name a ConfigMap; write NAMESPACE/NAME in lower case, such as postern/policy", text)
	}
	*r = Ref{namespace, name}
	return nil
}

func (r Ref) collection() string { return "/api/v1/namespaces/" + r.namespace + "/configmaps" }

// selection asks for the collection, narrowed to the one name. RBAC's resourceNames allows that.
func (r Ref) selection(query url.Values) request {
	query.Set("fieldSelector", "metadata.name="+r.name)
	return request{method: http.MethodGet, path: r.collection(), query: query}
}

// ConfigMap is the part of the Kubernetes object that Postern uses.
type ConfigMap struct {
	Metadata   metadata          `json:"metadata"`
	Data       map[string]string `json:"data"`
	BinaryData map[string][]byte `json:"binaryData"`
}

type metadata struct {
	Name            string `json:"name,omitempty"`
	ResourceVersion string `json:"resourceVersion,omitempty"`
}

// Version changes with every write. It is "" for nil, which stands for a ConfigMap that does not exist.
func (m *ConfigMap) Version() string {
	if m == nil {
		return ""
	}
	return m.Metadata.ResourceVersion
}

// Snapshot is a ConfigMap as of a moment after it was asked for.
type Snapshot struct {
	// ConfigMap is nil if there is none.
	*ConfigMap
	// Cursor is where a watch for later changes starts.
	Cursor string
}

// Get returns the ConfigMap. It lists, because a current API server answers a list from its cache
// once etcd has confirmed the cache's revision.
func (c *Client) Get(ctx context.Context, ref Ref) (Snapshot, error) {
	return c.list(ctx, ref.selection(url.Values{}))
}

// Peek is Get without the content.
func (c *Client) Peek(ctx context.Context, ref Ref) (Snapshot, error) {
	r := ref.selection(url.Values{})
	r.accept = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
	return c.list(ctx, r)
}

func (c *Client) list(ctx context.Context, r request) (Snapshot, error) {
	var list struct {
		Metadata metadata     `json:"metadata"`
		Items    []*ConfigMap `json:"items"`
	}
	if err := c.do(ctx, r, &list); err != nil {
		return Snapshot{}, err
	}
	snapshot := Snapshot{Cursor: list.Metadata.ResourceVersion}
	if len(list.Items) > 0 {
		snapshot.ConfigMap = list.Items[0]
	}
	return snapshot, nil
}

// Watch calls opened once the server has accepted the watch, and then changed with each version after
// the cursor, or nil for a deletion. It returns nil when the server ends the watch in good order, and a
// StatusError with 410 for a cursor that is too old.
func (c *Client) Watch(ctx context.Context, ref Ref, cursor string, opened func(), changed func(*ConfigMap)) error {
	body, err := c.open(ctx, ref.selection(url.Values{"watch": {"true"}, "resourceVersion": {cursor}}))
	if err != nil {
		return err
	}
	defer body.Close()
	opened()
	if err := readEvents(body, changed); err != nil {
		return fmt.Errorf("the watch ended: %w", err)
	}
	return nil
}

func readEvents(body io.Reader, changed func(*ConfigMap)) error {
	lines := bufio.NewScanner(body)
	for lines.Buffer(nil, maxObject); lines.Scan(); {
		var event struct {
			Type   string `json:"type"`
			Object struct {
				ConfigMap
				StatusError
			} `json:"object"`
		}
		if err := json.Unmarshal(lines.Bytes(), &event); err != nil {
			return err
		}
		switch event.Type {
		case "ADDED", "MODIFIED":
			changed(&event.Object.ConfigMap)
		case "DELETED":
			changed(nil)
		case "ERROR":
			return &event.Object.StatusError
		}
	}
	return lines.Err()
}

// Put sets one binary key and removes the keys in drop, provided that the ConfigMap is still as
// old is: with nil, that there is none. Otherwise it fails with 409. All else in it is kept.
func (c *Client) Put(ctx context.Context, ref Ref, old *ConfigMap, key string, value []byte, drop []string) error {
	text, binary := map[string]any{}, map[string]any{}
	for _, name := range drop {
		text[name], binary[name] = nil, nil
	}
	binary[key] = value
	r := request{method: http.MethodPatch, path: ref.collection() + "/" + ref.name, contentType: "application/merge-patch+json"}
	if old == nil {
		r = request{method: http.MethodPost, path: ref.collection(), contentType: "application/json"}
	}
	var err error
	r.body, err = json.Marshal(map[string]any{
		"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata{ref.name, old.Version()}, "data": text, "binaryData": binary,
	})
	if err != nil {
		return err
	}
	return c.do(ctx, r, &struct{}{})
}
