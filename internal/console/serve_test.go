package console

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/test/bufconn"
)

func TestAStalledFormIsCutOffButNotAStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		c := &Console{ctx: ctx, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.ParseForm() != nil {
				fmt.Fprint(w, "cut off")
				return
			}
			time.Sleep(streamLife)
			fmt.Fprint(w, "ended by ", r.Context().Err())
		})}
		listener := bufconn.Listen(4096)
		go c.Serve(listener) //nolint:errcheck // ends with ctx
		for request, want := range map[string]string{
			"GET / HTTP/1.0\r\n\r\n": "ended by <nil>",
			"POST / HTTP/1.0\r\nContent-Type: application/x-www-form-urlencoded\r\nContent-Length: 9\r\n\r\na": "cut off",
		} {
			conn, err := listener.Dial()
			if err != nil {
				t.Fatal(err)
			}
			if got := exchange(conn, request); !strings.HasSuffix(got, want) {
				t.Errorf("%q got %q, want %q", request, got, want)
			}
		}
	})
}

func exchange(conn net.Conn, request string) string {
	defer conn.Close()
	_ = conn.SetReadDeadline(time.Now().Add(time.Hour))
	fmt.Fprint(conn, request)
	answer, _ := io.ReadAll(conn) // the answer is checked
	return string(answer)
}
