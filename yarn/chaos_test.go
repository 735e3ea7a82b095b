//go:build chaos

package yarn_test

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/heddle/heddle/test/rig"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/yarn"
)

// quickRecovery shortens the pauses that a restarted RM makes on purpose.
var quickRecovery = map[string]string{
	"yarn.resourcemanager.work-preserving-recovery.scheduling-wait-ms": "1000",
	"hadoop.zk.timeout-ms": "4000",
}

func TestChaosProtectionLevels(t *testing.T) {
	for _, level := range []string{"authentication", "integrity", "privacy"} {
		t.Run(level, func(t *testing.T) {
			c := hadoop(t, rig.Start(t, rig.Options{YARNOnly: true, Nodes: 1, Settings: map[string]string{"hadoop.rpc.protection": level}}))
			must.Equal(t, "the RM's protection", must.Get(c.Conf(t.Context(), "hadoop.rpc.protection"))(t), level)
			runAll(t, c, map[string]contractCase{
				"ContainerGetsItsContext": containerGetsItsContext,
				"BadAsksHoldUpNoOthers":   badAsksHoldUpNoOthers,
				"KillEndsTheAttempt":      killEndsTheAttempt,
				"LargeCalls":              largeCalls,
			})
		})
	}
}

// largeCalls sends a request, and gets a reply, that span several SASL messages.
func largeCalls(t *testing.T, c cluster) {
	id, am := c.start(t)
	var asks []yarn.Ask
	for id := range int64(1000) {
		asks = append(asks, yarn.Ask{ID: id + 1, Resource: small, Hosts: []yarn.Host{{Name: "nowhere", Rack: "/none"}}})
	}
	am.ask(asks...)
	must.Equal(t, "open entries", openEntries(t, c, id), 3000)

	// The RM repeats a bad label in its refusal.
	am.ask(yarn.Ask{ID: 2000, Resource: small, Label: new(strings.Repeat("x", 200000))})
	must.Equal(t, "the number of refusals", len(am.heard.Refused), 1)
	am.beat(yarn.AllocateRequest{})
}

func TestChaosContractOnOtherClusters(t *testing.T) {
	for name, options := range map[string]rig.Options{
		"FairScheduler": {Scheduler: rig.Fair, Settings: map[string]string{"yarn.scheduler.fair.user-as-default-queue": "false"}},
		"Hadoop3.3":     {Version: "3.3.6"},
		"Hadoop3.5":     {Version: "3.5.0"},
	} {
		t.Run(name, func(t *testing.T) {
			options.YARNOnly = true
			c := hadoop(t, rig.Start(t, options))
			runAll(t, c, contract)
			runAll(t, c, hadoopOnly)
		})
	}
}

// survivesRMLoss has a container running, one about to be released, one granted
// and not started, and an ask open, when the RM is lost.
func survivesRMLoss(t *testing.T, c cluster, lose, regain func()) {
	id, am := c.start(t)
	am.ask(yarn.Ask{ID: 1, Resource: small}, yarn.Ask{ID: 2, Resource: small},
		yarn.Ask{ID: 3, Resource: yarn.Resource{MemoryMB: 128, VCores: 1, GPUs: 4}})
	running, released, unstarted := am.grant(1), am.grant(2), am.grant(3)
	am.runSleeper(running)
	am.runSleeper(released)
	// This waits for the GPUs of the unstarted container.
	am.ask(yarn.Ask{ID: 4, Resource: unstarted.Resource})

	lose()
	am.beat(yarn.AllocateRequest{Asks: []yarn.Ask{{ID: 5, Resource: small}}, Release: []string{released.ID}})
	regain()

	fresh := am.grant(4)
	am.grant(5)
	must.Equal(t, "the epoch after one restart", must.Get(yarn.ParseContainerID(fresh.ID))(t).Epoch, must.Get(yarn.ParseContainerID(running.ID))(t).Epoch+1)
	must.Equal(t, "the status of the unstarted container", am.completion(unstarted).ExitStatus, -100)
	am.completion(released)
	am.runSleeper(fresh)
	must.Equal(t, "the number of grants", len(am.heard.Granted), 5)
	if slices.ContainsFunc(am.heard.Completed, func(s yarn.ContainerStatus) bool { return s.ID == running.ID }) {
		t.Error("the running container did not survive")
	}
	must.Equal(t, "the status of the survivor once released", am.release(running), -100)
	must.Succeed(t, am.Finish(t.Context(), yarn.Succeeded, ""))
	must.Equal(t, "final status", c.awaitEnd(t, id).FinalStatus, yarn.Succeeded)
}

func TestChaosRestartWithRecovery(t *testing.T) {
	on := rig.Start(t, rig.Options{YARNOnly: true, Nodes: 1, Recovery: true, Settings: quickRecovery})
	c, rm := hadoop(t, on), rig.ResourceManager(1)
	survivesRMLoss(t, c, func() { must.Succeed(t, on.Kill(rm)) }, func() { must.Succeed(t, on.Restart(t.Context(), rm)) })

	t.Run("FinishWaitsForTheRM", func(t *testing.T) {
		id, am := c.start(t)
		must.Succeed(t, on.Kill(rm))
		must.Succeed(t, on.Start(rm))
		must.Succeed(t, am.Finish(t.Context(), yarn.Succeeded, ""))
		must.Succeed(t, on.Ready(t.Context()))
		must.Equal(t, "final status", c.awaitEnd(t, id).FinalStatus, yarn.Succeeded)
	})
}

func TestChaosRestartWithoutRecovery(t *testing.T) {
	on := rig.Start(t, rig.Options{YARNOnly: true, Nodes: 1, NoGPUs: true})
	c := hadoop(t, on)
	submission, attempts := c.submit(t, yarn.Submission{})
	am := attempts(1)
	must.Equal(t, "whether GPUs are counted", am.register().CountsGPUs, false)

	must.Succeed(t, on.Kill(rig.ResourceManager(1)))
	if _, err := am.Allocate(t.Context(), yarn.AllocateRequest{}); !errors.Is(err, yarn.ErrUnreachable) || !strings.Contains(err.Error(), on.SchedulerAddresses()[0]) {
		t.Errorf("a heartbeat to a dead RM gave %v", err)
	}
	must.Succeed(t, on.Restart(t.Context(), rig.ResourceManager(1)))
	am.awaitOver()
	_, err := c.Application(t.Context(), submission.ID)
	must.Match(t, "the forgotten application", err, yarn.ErrNotFound)
}

func TestChaosFailover(t *testing.T) {
	on := rig.Start(t, rig.Options{YARNOnly: true, Nodes: 1, HA: true, Settings: quickRecovery})
	c := hadoop(t, on)
	activeURL := must.Get(c.Info(t.Context()))(t).URL
	standbyURL := slices.DeleteFunc(on.RMURLs(), func(url string) bool { return url == activeURL })
	viaStandby := func() *yarn.Client { return must.Get(yarn.NewClient(yarn.Config{URLs: standbyURL}))(t) }
	must.Equal(t, "the RM found through the standby", must.Get(viaStandby().Info(t.Context()))(t).URL, activeURL)
	must.Get(viaStandby().NewApplication(t.Context()))(t)
	must.Equal(t, "the schedulers", must.Get(viaStandby().SchedulerAddresses(t.Context()))(t), on.SchedulerAddresses())

	survivesRMLoss(t, c, func() {
		must.Succeed(t, on.Kill(must.Get(on.ActiveResourceManager(t.Context()))(t)))
		must.Eventually(t, "the standby to take over", func() bool {
			_, err := c.Nodes(t.Context())
			if !errors.Is(err, yarn.ErrUnreachable) {
				must.Succeed(t, err)
			}
			return err == nil
		})
	}, func() {})
	must.Equal(t, "the active RM", must.Get(c.Info(t.Context()))(t).URL, standbyURL[0])
}

func TestChaosKeyRolls(t *testing.T) {
	on := rig.Start(t, rig.Options{YARNOnly: true, Nodes: 1, Recovery: true, Settings: map[string]string{
		// A new key takes effect 1.5 expiry intervals after it is made.
		"yarn.am.liveness-monitor.expiry-interval-ms":                        "10000",
		"yarn.nm.liveness-monitor.expiry-interval-ms":                        "10000",
		"yarn.resourcemanager.am-rm-tokens.master-key-rolling-interval-secs": "31",
		"yarn.resourcemanager.nm-tokens.master-key-rolling-interval-secs":    "31",
		"yarn.resourcemanager.work-preserving-recovery.scheduling-wait-ms":   "1000",
	}})
	c, rm := hadoop(t, on), rig.ResourceManager(1)
	activations := func(manager string) int {
		return strings.Count(string(must.Get(os.ReadFile(on.LogFile(rm)))(t)), manager+": Activating next master key")
	}
	_, am := c.start(t)
	early := am.obtain(1)
	am.runSleeper(early)
	masterKeys, nodeKeys := activations("AMRMTokenSecretManager"), activations("NMTokenSecretManagerInRM")
	must.Eventually(t, "two more keys of each kind", func() bool {
		am.beat(yarn.AllocateRequest{})
		return activations("AMRMTokenSecretManager") >= masterKeys+2 && activations("NMTokenSecretManagerInRM") >= nodeKeys+2
	})
	am.runSleeper(am.obtain(2))
	// A second start asks the node about a container that was granted under the old key.
	must.Succeed(t, am.StartContainer(t.Context(), early, yarn.LaunchContext{Command: "true"}))

	// Only a new connection shows the token, and a restart forces one.
	must.Succeed(t, on.Kill(rm))
	must.Succeed(t, on.Start(rm))
	am.obtain(3)
}
