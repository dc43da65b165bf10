//go:build interop

package kube_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/postern/postern/internal/fleet"
	"github.com/postern/postern/internal/testbed"
	"github.com/postern/postern/pkg/authn/authntest"
)

type probe struct {
	HTTPGet struct {
		Path string
		Port int
	}
}

type container struct {
	RestartPolicy                               string
	Args                                        []string
	VolumeMounts                                []struct{ Name, MountPath string }
	StartupProbe, LivenessProbe, ReadinessProbe probe
	Lifecycle                                   struct {
		PreStop struct{ Sleep struct{ Seconds int } }
	}
	Env []struct {
		Name      string
		ValueFrom struct{ FieldRef struct{ FieldPath string } }
	}
}

type pod struct {
	Metadata struct {
		Namespace string
		Labels    map[string]string
	}
	Spec struct {
		ServiceAccountName            string
		TerminationGracePeriodSeconds int
		InitContainers, Containers    []container
		Volumes                       []struct {
			Name                  string
			ConfigMap             *struct{ Name string }
			CSI, Projected        *struct{}
			PersistentVolumeClaim *struct{ ClaimName string }
		}
	}
}

// pod waits for the controller to make a pod, which admission must have let through.
func (c *cluster) pod(namespace, name string) (p pod) {
	c.t.Helper()
	testbed.Eventually(c.t, name+" exists", func() bool {
		time.Sleep(200 * time.Millisecond)
		text, err := c.try("", "kubectl", "get", "pod", name, "-n", namespace, "-o", "json")
		return err == nil && json.Unmarshal([]byte(text), &p) == nil
	})
	sidecar, app := p.Spec.InitContainers[0], p.Spec.Containers[0]
	if sidecar.RestartPolicy != "Always" || len(app.VolumeMounts) > 0 || p.Spec.TerminationGracePeriodSeconds < app.Lifecycle.PreStop.Sleep.Seconds+30+25 {
		c.t.Fatalf("want a native sidecar, an app with no volume, and time to drain: %+v", p.Spec)
	}
	return p
}

// prepare does a kubelet's work for a pod's sidecar. Mounts become folders, and ports move to free ones on loopback.
func (c *cluster) prepare(b *testbed.Bed, p pod, spec fleet.Spec) *testbed.Sidecar {
	s, namespace, sidecar := b.Add(spec), p.Metadata.Namespace, p.Spec.InitContainers[0]
	root, err := os.MkdirTemp("", "pod") // short enough for a socket
	testbed.Must(c.t, err)
	c.t.Cleanup(func() { _ = os.RemoveAll(root) })
	moves := []string{" :7443", " " + s.ServeAddr, fmt.Sprint(" :", sidecar.ReadinessProbe.HTTPGet.Port), " " + s.Admin,
		"127.0.0.1:7400", s.Addr, "127.0.0.1:7401", b.Address(spec.Name + "/mcp"), "127.0.0.1:9000", b.Address("tools")}
	dirs := map[string]string{}
	for _, mount := range sidecar.VolumeMounts {
		dirs[mount.Name] = filepath.Join(root, mount.MountPath)
		moves = append(moves, mount.MountPath, dirs[mount.Name])
		testbed.Must(c.t, os.MkdirAll(dirs[mount.Name], 0o700))
	}
	for _, v := range p.Spec.Volumes {
		switch dir := dirs[v.Name]; {
		case v.ConfigMap != nil:
			write(c.t, filepath.Join(dir, "sidecar.yaml"), c.kubectl("get configmap "+v.ConfigMap.Name+" -n "+namespace+` -o jsonpath={.data.sidecar\.yaml}`))
		case v.Projected != nil:
			c.mountToken(dir, namespace, p.Spec.ServiceAccountName)
		case v.CSI != nil:
			socket := strings.TrimPrefix(authntest.NewAgent(c.t, b.CA, time.Hour, spec.Name).Addr(), "unix://")
			testbed.Must(c.t, os.Symlink(socket, filepath.Join(dir, "spire-agent.sock")))
		}
	}
	settings := read(c.t, filepath.Join(root, sidecar.Args[len(sidecar.Args)-1]))
	write(c.t, s.ConfigFile(), strings.NewReplacer(moves...).Replace(settings))
	for _, variable := range sidecar.Env {
		if label, found := strings.CutPrefix(variable.ValueFrom.FieldRef.FieldPath, "metadata.labels['"); found {
			b.Env = append(b.Env, variable.Name+"="+p.Metadata.Labels[strings.TrimSuffix(label, "']")])
		}
	}
	return s
}

func passes(s *testbed.Sidecar, p probe) bool {
	response, err := http.Get("http://" + s.Admin + p.HTTPGet.Path)
	return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
}

// mayOnlyRead asks the API server's authorizer about a service account.
func (c *cluster) mayOnlyRead(account string) {
	for question, want := range map[string]string{
		"watch configmap/policy": "yes", "list configmap/other": "no", "list configmaps": "no", "create configmaps": "no",
		"patch configmap/policy": "no", "update configmap/policy": "no", "delete configmap/policy": "no", "get secrets": "no",
	} {
		got, _ := c.try("", "kubectl", strings.Fields("auth can-i -n postern --as system:serviceaccount:"+account+" "+question)...)
		if got != want {
			c.t.Errorf("can %s %s? got %q, want %s", account, question, got, want)
		}
	}
}

func chart(verb, release, example string, more ...string) []string {
	return slices.Concat([]string{verb, release, deploy + "helm/postern", "-n", "charts", "-f", deploy + "helm/examples/" + example + ".yaml"}, more)
}

func TestManifestsMakePodsWhoseSidecarsWork(t *testing.T) {
	c := newCluster(t)
	c.launch("kube-controller-manager", "--kubeconfig", c.admin(), "--controllers", "statefulset-controller", "--leader-elect=false", "--secure-port", "0")
	c.grantAccess()
	c.namespace("charts")
	if output, err := c.try("", "kubectl", "run", "loose", "--image", "x", "--overrides", `{"spec":{"serviceAccountName":"shop"}}`, "-n", "tools"); err == nil || !strings.Contains(output, "violates PodSecurity") {
		t.Fatalf("Pod Security is not being enforced: %s", output)
	}
	c.apply(c.run("", "kustomize", "build", deploy+"kustomize/example"))
	c.apply(c.run("", "helm", chart("template", "shared", "service", "--set", "replicas=3,store.secret=db,storage.className=fast")...))
	c.run("", "helm", chart("install", "shop", "service")...)
	c.run("", "helm", chart("install", "support", "agent", "--set", "replicas=2")...)
	c.mayOnlyRead("charts:support")
	c.mayOnlyRead("tools:shop")

	b := c.bed(shopPolicy(1, true))
	expect(t, publish(b, "--if-match", "none"), 0, "Published")
	agent := c.prepare(b, c.pod("charts", "support-1"), fleet.Agent("agent-0"))
	testbed.Must(t, agent.Start())
	tools := b.Tools()
	tools.Stop()
	tools.Addr = b.Address("tools")
	for _, namespace := range []string{"charts", "tools"} {
		p := c.pod(namespace, "shop-0")
		shop, probes := c.prepare(b, p, fleet.Service("shop")), p.Spec.InitContainers[0]
		testbed.Must(t, shop.Launch())
		testbed.Eventually(t, "the app may start", func() bool { return passes(shop, probes.StartupProbe) })
		if passes(shop, probes.ReadinessProbe) || !passes(shop, probes.LivenessProbe) {
			t.Error("without its tool server, want the sidecar alive and not ready")
		}
		tools.Start(testbed.Echo("read")...)
		testbed.Eventually(t, "the pod is ready", func() bool { return passes(shop, probes.ReadinessProbe) })
		answers(t, agent.Client, "")
		testbed.Must(t, shop.Stop())
		tools.Stop()

		c.kubectl("patch statefulset shop -n " + namespace + ` --type merge -p {"spec":{"replicas":1,"ordinals":{"start":1}}}`)
		c.kubectl("delete pod shop-0 --ignore-not-found -n " + namespace)
		second := c.prepare(b, c.pod(namespace, "shop-1"), fleet.Service("shop"))
		expect(t, b.CLI("run", "-c", second.ConfigFile()), 1, "this is replica 1")
		if claim := c.kubectl("get pvc postern-data-shop-0 -o yaml -n " + namespace); strings.Contains(claim, "ownerReferences") || strings.Contains(claim, "deletionTimestamp") {
			t.Errorf("the volume would go with its pod or its StatefulSet:\n%s", claim)
		}
	}

	shared := c.prepare(b, c.pod("charts", "shared-2"), fleet.Service("shop"))
	b.Env = append(b.Env, "POSTERN_STORE=postgres://postern@"+b.Address("no-database")+"/postern")
	tools.Start(testbed.Echo("read")...)
	testbed.Must(t, shared.Start())
	answers(t, agent.Client, "")
}

func TestUnsafeManifestsAreRefused(t *testing.T) {
	c := &cluster{t: t, dir: t.TempDir()}
	const mounted = "app.volumeMounts[0].name=v,pod.volumes[0].name=v,pod.volumes[0]."
	c.run("", "helm", chart("template", "shop", "service", "--set", "store.secret=db,app.env[0].name=A,app.envFrom[0].secretRef.name=own,"+mounted+"secret.secretName=own")...)
	for values, want := range map[string]string{
		"replicas=2": "could run one approved call twice",
		"replicas=2,settings.store=postgres://db":                            "could run one approved call twice",
		"settings.data_dir=/tmp":                                             "the chart sets settings.data_dir",
		"app.volumeMounts[0].name=postern-spiffe":                            "could act as its sidecar",
		"pod.volumes[0].name=v,pod.volumes[0].csi.driver=csi.spiffe.io":      "could fetch its sidecar's key",
		mounted + "hostPath.path=/run":                                       "could fetch its sidecar's key",
		mounted + "persistentVolumeClaim.claimName=postern-data-shop-0":      "could alter a sidecar's log",
		"app.securityContext.privileged=true":                                "could take its sidecar's key",
		"store.secret=db,app.envFrom[0].secretRef.name=db":                   "could write approvals",
		"store.secret=db,app.env[0].valueFrom.secretKeyRef.name=db":          "could write approvals",
		"store.secret=db," + mounted + "secret.secretName=db":                "could write approvals",
		"store.secret=db," + mounted + "projected.sources[0].secret.name=db": "could write approvals",
		"network.apiServer.cidrs=null":                                       "set network.apiServer.cidrs",
		"image=":                                                             "set image",
		"replica=2":                                                          "replica",
	} {
		if output, err := c.try("", "helm", chart("template", "shop", "service", "--set", values)...); err == nil || !strings.Contains(output, want) {
			t.Errorf("%s: got %v: %.300s; want %q", values, err, output, want)
		}
	}
	testbed.Must(t, os.CopyFS(c.dir, os.DirFS(deploy+"kustomize")))
	workload := c.path("example/shop.yaml")
	write(t, workload, strings.Replace(read(t, workload), "kind: StatefulSet", "kind: Deployment", 1))
	if output, err := c.try("", "kustomize", "build", c.path("example")); err == nil || !strings.Contains(output, "needs a StatefulSet") {
		t.Errorf("a Deployment: got %v: %.300s", err, output)
	}
}

func TestTheSystemdUnitIsValidAndHardened(t *testing.T) {
	c := &cluster{t: t, dir: t.TempDir()}
	self, err := os.Executable()
	testbed.Must(t, err)
	unit := write(t, c.path("postern@shop.service"), strings.Replace(read(t, deploy+"systemd/postern@.service"), "/usr/local/bin/sidecar", self, 1))
	if complaints := c.run("", "systemd-analyze", "verify", unit); strings.Contains(complaints, "postern") {
		t.Error(complaints)
	}
	c.run("", "systemd-analyze", "security", "--offline=true", "--threshold=20", unit)
}
