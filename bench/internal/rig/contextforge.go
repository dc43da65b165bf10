package rig

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/postern/postern/bench/config"
	"github.com/postern/postern/bench/internal/load"
	"github.com/postern/postern/bench/internal/order"
)

// ContextForge starts one gateway, with a worker for each core, and registers the MCP server with it.
func ContextForge(r *Rig) (Contestant, error) {
	secret := newSecret()
	host, port, _ := net.SplitHostPort(r.Address("contextforge")) // the fleet made it
	pids, err := r.startAll(process{name: "contextforge", env: contextForgeEnv(secret), command: []string{
		filepath.Join(r.paths.Tools, "contextforge", "bin", "uvicorn"), "mcpgateway.main:app", "--host", host, "--port", port,
		"--workers", strconv.Itoa(runtime.NumCPU()), "--timeout-worker-healthcheck", "120", "--timeout-keep-alive", "600", "--no-access-log",
	}})
	c := r.contestant(ContextForgeName, "contextforge", pids...)
	if err != nil {
		return c, err
	}
	c.Target.Tool, c.Target.Path, c.denials = "shop-read", "/mcp/", deniesForgedToken
	c.Target.Session = strings.ToLower(rand.Text()) // without one, it opens a session upstream for each call
	if c.Target.Token, err = adminToken(secret); err != nil {
		return c, err
	}
	if err := r.register(c); err != nil {
		return c, fmt.Errorf("%w\n%s", err, r.logTail("contextforge"))
	}
	return c, warmUp(c)
}

// warmUp waits for the last worker to start, and has the workers import what a call needs.
func warmUp(c Contestant) error {
	for limit, before := time.Now().Add(patience), time.Duration(0); time.Now().Before(limit); time.Sleep(500 * time.Millisecond) {
		now := load.CPU(c.PIDs)
		if now-before <= 20*time.Millisecond {
			break
		}
		before = now
	}
	caller, err := c.Caller(256)
	if err != nil {
		return err
	}
	defer caller.Close()
	_, err = load.Run(context.Background(), caller.Call, load.Shape{InFlight: 16}, 2*time.Second, nil)
	return err
}

func newSecret() string { return rand.Text() + "-x7!" + strings.ToLower(rand.Text()) }

func contextForgeEnv(tokenSecret string) []string {
	env := []string{"JWT_SECRET_KEY=" + tokenSecret}
	for _, name := range []string{"AUTH_ENCRYPTION_SECRET", "PLATFORM_ADMIN_PASSWORD", "BASIC_AUTH_PASSWORD", "DEFAULT_USER_PASSWORD"} {
		env = append(env, name+"="+newSecret())
	}
	for line := range strings.Lines(config.Text("contextforge.env")) {
		if !strings.HasPrefix(line, "#") {
			env = append(env, strings.TrimSpace(line))
		}
	}
	return env
}

func adminToken(secret string) (string, error) {
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.HS256, Key: []byte(secret)}, nil)
	if err != nil {
		return "", err
	}
	return jwt.Signed(signer).Claims(map[string]any{
		"sub": "admin@example.com", "iss": "mcpgateway", "aud": "mcpgateway-api", "jti": rand.Text(),
		"iat": time.Now().Unix(), "exp": time.Now().Add(time.Hour).Unix(), "is_admin": true, "teams": nil,
	}).Serialize()
}

func (r *Rig) register(c Contestant) error {
	body := r.Expand(`{"name":"shop","url":"http://@tools@/mcp","transport":"STREAMABLEHTTP","visibility":"public"}`)
	request, err := http.NewRequest(http.MethodPost, "http://"+c.Target.Address+"/gateways", strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header = http.Header{"Authorization": {"Bearer " + c.Target.Token}, "Content-Type": {"application/json"}}
	client := http.Client{Timeout: patience, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("ContextForge refused the MCP server: %s %.1000s", response.Status, text)
	}
	return err
}

func deniesForgedToken(c Contestant) (err error) {
	if c.Target.Token, err = adminToken(newSecret()); err != nil {
		return err
	}
	return c.denies("a token signed with another key", order.Sized(256), "HTTP 401")
}
