package authn

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestAnHTTPSProviderCannotLeadToPlainHTTP(t *testing.T) {
	t.Parallel()
	plain := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the plain server was asked") }))
	defer plain.Close()
	_, err := download(t.Context(), &http.Client{Transport: providerTransport{}}, plain.URL)
	if err == nil || !strings.Contains(err.Error(), "plain address") {
		t.Errorf("got %v", err)
	}
}
