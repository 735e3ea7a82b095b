package update_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/update"
	"github.com/heddle/heddle/test/support/must"
)

type (
	descriptor = framework.Descriptor
	edit       = func(*descriptor)
)

// written is ann's job with the roles a and b, after some edits.
func written(edits ...edit) framework.Request {
	d := framework.NewDescriptor()
	d.User.Name = "ann"
	d.TaskRoles["a"] = framework.NewTaskRole(2, "train")
	d.TaskRoles["b"] = framework.NewTaskRole(1, "serve")
	for _, change := range edits {
		if change != nil {
			change(&d)
		}
	}
	return framework.Request{FrameworkName: "job", Descriptor: d}
}

func a(d *descriptor) *framework.TaskService { return &d.TaskRoles["a"].TaskService }

func command(text string) edit { return func(d *descriptor) { a(d).EntryPoint = text } }

func service(d *descriptor) {
	d.TaskRoles["a"].RollingUpdate = &framework.RollingUpdate{MaxUnavailable: 1}
}

func script(digest string) edit {
	return func(d *descriptor) {
		d.Caller = &framework.Caller{Files: map[string]map[string]string{"a": {"/p/train.sh": digest}}}
	}
}

func versions(job, role int) edit {
	return func(d *descriptor) {
		d.Version = job
		a(d).Version = role
	}
}

func versionsOf(d *descriptor) string {
	return fmt.Sprint(d.Version, a(d).Version, d.TaskRoles["b"].TaskService.Version)
}

func asJSON(t *testing.T, value any) string { return string(must.Get(json.Marshal(value))(t)) }

// decide also checks that its arguments are left alone.
func decide(t *testing.T, job *update.Job, submitted update.Submitted) (update.Plan, error) {
	t.Helper()
	before := asJSON(t, []any{job, submitted})
	plan, err := update.Decide(job, submitted)
	must.Equal(t, "the arguments", asJSON(t, []any{job, submitted}), before)
	return plan, err
}

func TestAChangeRaisesTheVersionsThatItNeeds(t *testing.T) {
	pytorch := func(d *descriptor) { d.Runtime = framework.PyTorch }
	ownRate := func(d *descriptor) { a(d).Env = map[string]string{"LR": "1"} }
	for name, c := range map[string]struct {
		both, change edit
		// versions are those of the job, a and b.
		versions, said string
		restarts       bool
	}{
		"command":                     {nil, command("other"), "0 1 0", "Role a restarts 2 tasks, since its entryPoint changed.", true},
		"a service's command":         {service, command("other"), "0 1 0", "Role a restarts 2 tasks, 1 at a time, since", true},
		"a script that runs in place": {script("1"), script("2"), "0 1 0", "since its train.sh changed", true},
		"source":                      {nil, func(d *descriptor) { a(d).SourceLocations = []string{"hdfs:///x"} }, "0 1 0", "sourceLocations", true},
		"two resources": {nil, func(d *descriptor) { a(d).Resource.GPUNumber, a(d).Resource.CPUNumber = 1, 2 },
			"0 1 0", "its cpuNumber and gpuNumber changed", true},
		"the job's env":                      {nil, func(d *descriptor) { d.Env = map[string]string{"LR": "2"} }, "0 1 1", "Role b restarts 1 task, since its env changed.", true},
		"the job's env, which a overrides":   {ownRate, func(d *descriptor) { d.Env = map[string]string{"LR": "2"} }, "0 0 1", "Role b", true},
		"the job's label":                    {nil, func(d *descriptor) { d.Platform.TaskNodeLabel = new("fast") }, "0 1 1", "taskNodeLabel", true},
		"health check":                       {nil, func(d *descriptor) { d.Platform.TaskServiceHealthCheck = &framework.HealthCheck{} }, "0 1 1", "HealthCheck", true},
		"a gang's command":                   {pytorch, command("other"), "0 1 0", "All tasks of the gang (a and b) restart together.", true},
		"a gang's size":                      {pytorch, func(d *descriptor) { d.TaskRoles["a"].TaskNumber = 3 }, "0 0 0", "restart together", true},
		"a role leaves the gang":             {pytorch, func(d *descriptor) { d.TaskRoles["a"].DependsOn = []string{"b"} }, "1 0 0", "form its gang", true},
		"queue":                              {nil, func(d *descriptor) { d.Platform.Queue = "gpu" }, "1 0 0", "The whole job restarts, since its queue changed.", true},
		"runtime":                            {nil, pytorch, "1 0 0", "runtime", true},
		"the AM's size":                      {nil, func(d *descriptor) { d.Platform.AMResource.MemoryMB = 1 }, "1 0 0", "amResource", true},
		"same ports":                         {nil, func(d *descriptor) { d.TaskRoles["a"].Platform.SamePortAllocation = true }, "1 0 0", "samePortAllocation", true},
		"more tasks":                         {nil, func(d *descriptor) { d.TaskRoles["a"].TaskNumber = 3 }, "0 0 0", "Role a grows from 2 to 3 tasks.", false},
		"fewer tasks":                        {nil, func(d *descriptor) { d.TaskRoles["a"].TaskNumber = 1 }, "0 0 0", "stops the highest 1", true},
		"a new role":                         {nil, func(d *descriptor) { d.TaskRoles["c"] = framework.NewTaskRole(1, "x") }, "0 0 0", "Role c is new", false},
		"a policy":                           {nil, func(d *descriptor) { d.TaskRoles["a"].TaskRetryPolicy.MaxRetryCount = 3 }, "0 0 0", "taskRetryPolicy needs no restart", false},
		"no grace":                           {nil, func(d *descriptor) { a(d).StopGraceSec = new(0) }, "0 0 0", "stopGraceSec needs no restart", false},
		"the command of a role with no task": {func(d *descriptor) { d.TaskRoles["a"].TaskNumber = 0 }, command("other"), "0 1 0", "no task to restart", false},
		"the highest version":                {versions(0, math.MaxInt32), command("other"), "0 0 0", "Role a restarts", true},
		"STOP":                               {nil, func(d *descriptor) { d.ExecutionType = framework.Stop }, "0 0 0", "The job stops", true},
	} {
		t.Run(name, func(t *testing.T) {
			job := &update.Job{Request: written(c.both), Run: 3}
			plan := must.Get(decide(t, job, update.Submitted{Request: written(c.both, c.change)}))(t)
			must.Equal(t, "the plan", []any{plan.Action, plan.Run, plan.Restarts}, []any{client.Updated, 3, c.restarts})
			must.Equal(t, "the versions", versionsOf(&plan.Request.Descriptor), c.versions)
			must.Contain(t, strings.Join(plan.Changes, " "), c.said)
			if c.versions != "0 0 0" {
				must.Equal(t, "the count of updates", plan.Request.Update, 1)
			}
		})
	}
}

func TestOnlyAVersionThatWasChangedByHandRestarts(t *testing.T) {
	var job *update.Job
	for i, step := range []struct {
		origin   string
		edits    []edit
		action   client.Action
		versions string
	}{
		{"file", []edit{versions(1, 1)}, client.Created, "1 1 0"},
		{"file", []edit{versions(1, 1), command("2")}, client.Updated, "1 2 0"},
		{"file", []edit{versions(1, 1), command("2")}, client.Unchanged, "1 2 0"},
		// The page sends no version, and other clients may send back those that they read.
		{"", []edit{command("2")}, client.Unchanged, "1 2 0"},
		{"", []edit{versions(1, 2), command("2")}, client.Unchanged, "1 2 0"},
		// The user raises it to what the server has reached already.
		{"file", []edit{versions(1, 2), command("2")}, client.Updated, "1 3 0"},
		{"file", []edit{versions(1, 2), command("2")}, client.Unchanged, "1 3 0"},
		{"file", []edit{versions(7, 2), command("2")}, client.Updated, "7 3 0"},
		{"file", []edit{versions(6, 2), command("2")}, client.Updated, "8 3 0"},
		{"file", []edit{command("2")}, client.Unchanged, "8 3 0"},
		{"", []edit{versions(0, 9), command("2")}, client.Updated, "8 9 0"},
		{"other file", []edit{versions(2, 2), command("2")}, client.Unchanged, "8 9 0"},
	} {
		plan := must.Get(decide(t, job, update.Submitted{Request: written(step.edits...), Origin: step.origin}))(t)
		if plan.Request != nil {
			job = &update.Job{Request: *plan.Request, Run: 1}
		}
		must.Equal(t, fmt.Sprint("step ", i), []any{plan.Action, versionsOf(&job.Request.Descriptor)}, []any{step.action, step.versions})
	}
}

func TestTheSameDescriptorRestartsOnlyWhatDoesNotRunIt(t *testing.T) {
	for name, c := range map[string]struct {
		role        update.Role
		application string
		versions    string
	}{
		"all is well":           {update.Role{Rollout: framework.RolloutSucceeded}, update.ApplicationFingerprint(new(written().Descriptor)), ""},
		"still rolling out":     {update.Role{Outdated: true, Rollout: framework.RolloutInProgress}, "", ""},
		"halted":                {update.Role{Rollout: framework.RolloutFailed}, "", "0 1 0"},
		"a raw edit of command": {update.Role{Outdated: true}, "", "0 1 0"},
		"a raw edit of queue":   {update.Role{}, "other", "1 0 0"},
	} {
		job := &update.Job{Request: written(), Roles: map[string]update.Role{"a": c.role}, Application: c.application}
		plan, got := must.Get(decide(t, job, update.Submitted{Request: written()}))(t), ""
		if plan.Request != nil {
			got = versionsOf(&plan.Request.Descriptor)
		}
		must.Equal(t, name, got, c.versions)
	}
}

func TestAnotherShellRestartsNothing(t *testing.T) {
	shell := func(hash string) edit { return func(d *descriptor) { d.Caller = &framework.Caller{Env: hash} } }
	job := &update.Job{Request: written(shell("old"))}
	plan := must.Get(decide(t, job, update.Submitted{Request: written(shell("new"))}))(t)
	must.Equal(t, "the plan", []any{plan.Action, plan.Restarts, plan.Request.Descriptor.Caller.Env}, []any{client.Unchanged, false, "new"})

	plan = must.Get(decide(t, job, update.Submitted{Request: written(command("other"))}))(t)
	must.Equal(t, "the environment after an edit from no shell", plan.Request.Descriptor.Caller.Env, "old")
}

func TestAJobThatIsOverRunsAnew(t *testing.T) {
	resumed := written()
	resumed.ResumedRun = 1
	resumed.Update = 4
	for name, c := range map[string]struct {
		job     update.Job
		replace bool
	}{
		"ended":    {job: update.Job{Ended: true}},
		"stopping": {job: update.Job{Ending: true}},
		"replaced": {replace: true},
	} {
		c.job.Request = resumed
		c.job.Run = 2
		plan := must.Get(decide(t, &c.job, update.Submitted{Request: written(), Replace: c.replace}))(t)
		must.Equal(t, name, []any{plan.Action, plan.Run, plan.Request.Run, plan.Request.ResumedRun, plan.Request.Update, plan.Restarts},
			[]any{client.NewRun, 3, 3, 0, 0, c.replace})
		must.Contain(t, plan.Changes[0], "kept as job@2")
	}
}

func TestWhatCannotRunAsWrittenIsRefused(t *testing.T) {
	bob := func(d *descriptor) { d.User.Name = "bob" }
	for reason, c := range map[string]struct {
		ended  bool
		change edit
	}{
		"outputDir cannot change":           {false, func(d *descriptor) { d.OutputDir = "/elsewhere" }},
		"job job is ann's":                  {false, bob},
		"is ann's, and this one is bob's":   {true, bob},
		"and this one is default's":         {false, func(d *descriptor) { d.User.Name = "default" }},
		"STOP it would not run again; remo": {true, func(d *descriptor) { d.ExecutionType = framework.Stop }},
	} {
		_, err := decide(t, &update.Job{Request: written(), Ended: c.ended}, update.Submitted{Request: written(c.change), Caller: "bob"})
		refusal, _ := errors.AsType[update.Refusal](err)
		must.Contain(t, string(refusal), reason)
	}
}

func TestAResumedRunTakesItsSettings(t *testing.T) {
	earlier := written(func(d *descriptor) {
		d.ExecutionType = framework.Stop
		d.MaxRunTimeSec = 60
	}).Descriptor
	got := must.Get(update.Adjust(earlier, client.Resumption{MaxRunTimeSec: new(0), Retries: new(2), TaskNumbers: map[string]int{"a": 5}}))(t)
	must.Equal(t, "the descriptor", asJSON(t, got), asJSON(t, written(func(d *descriptor) {
		d.TaskRoles["a"].TaskNumber = 5
		d.TaskRoles["a"].TaskRetryPolicy.MaxRetryCount = 2
		d.TaskRoles["b"].TaskRetryPolicy.MaxRetryCount = 2
	}).Descriptor))
	must.Equal(t, "the earlier run's size", earlier.TaskRoles["a"].TaskNumber, 2)

	for reason, with := range map[string]client.Resumption{
		"the roles a and b":      {TaskNumber: new(3)},
		`no role "c"`:            {TaskNumbers: map[string]int{"c": 1}},
		"not both":               {TaskNumber: new(3), TaskNumbers: map[string]int{"a": 1}},
		"is 50001, but must":     {TaskNumbers: map[string]int{"a": 50001}},
		"leaves the job no task": {TaskNumbers: map[string]int{"a": 0, "b": 0}},
		"retries is -2":          {Retries: new(-2)},
		"maxRunTimeSec is -1":    {MaxRunTimeSec: new(-1)},
	} {
		_, err := update.Adjust(earlier, with)
		must.Contain(t, cmp.Or(err, errors.New("no error")).Error(), reason)
	}
}

func TestWhichNewRunKeepsTheOutputs(t *testing.T) {
	first := must.Get(decide(t, nil, update.Submitted{Request: written(versions(1, 1)), Origin: "file", Resume: true}))(t)
	must.Equal(t, "the run that a first one resumes", first.Request.ResumedRun, 0)
	job := &update.Job{Request: *first.Request, Run: 4, Ended: true}
	for name, c := range map[string]struct {
		change          edit
		replace, resume bool
		resumed         int
	}{
		"an edit":                {change: command("fixed")},
		"an edit, to resume":     {change: command("fixed"), resume: true, resumed: 4},
		"the job's version":      {change: versions(2, 1), resumed: 4},
		"a role's version":       {change: versions(1, 2), resumed: 4},
		"a version, to replace":  {change: versions(2, 1), replace: true},
		"to replace, and resume": {replace: true, resume: true, resumed: 4},
	} {
		submitted := update.Submitted{Request: written(versions(1, 1), c.change), Origin: "file", Replace: c.replace, Resume: c.resume}
		plan := must.Get(decide(t, job, submitted))(t)
		must.Equal(t, name, plan.Request.ResumedRun, c.resumed)
		must.Contain(t, strings.Join(plan.Changes, " "), map[int]string{0: "outputs start empty", 4: "the outputs of run 4"}[c.resumed])
	}
	for reason, change := range map[string]edit{
		"a run of bob cannot": func(d *descriptor) { d.User.Name = "bob" },
		"outputDir of run 4":  func(d *descriptor) { d.OutputDir = "/elsewhere" },
	} {
		_, err := decide(t, job, update.Submitted{Request: written(change), Replace: true, Resume: true})
		must.Contain(t, fmt.Sprint(err), reason)
	}
}

func TestHowAChangedRoleIsUpdated(t *testing.T) {
	needed := func(d *descriptor) { d.TaskRoles["b"].DependsOn = []string{"a"} }
	checked := func(d *descriptor) {
		needed(d)
		d.Platform.TaskServiceHealthCheck = &framework.HealthCheck{EntryPoint: new("probe")}
	}
	for name, c := range map[string]struct {
		both, change edit
		role         update.Role
		inherited    bool
		// want has the versions, the outright ones, and the count of updates.
		want string
	}{
		"batch work":                  {want: "0 1 0 map[a:1] 1"},
		"a service":                   {both: service, want: "0 1 0 map[] 1"},
		"a version by hand":           {change: versions(0, 5), want: "0 5 0 map[] 1"},
		"batch work that is needed":   {both: needed, want: "1 0 0 map[] 1"},
		"a needed service":            {both: checked, role: update.Role{Healthy: true}, want: "0 1 0 map[] 1"},
		"needed, and never healthy":   {both: checked, want: "1 0 0 map[] 1"},
		"needed, and completed":       {both: checked, role: update.Role{Healthy: true, Completed: true}, want: "1 0 0 map[] 1"},
		"it now needs another":        {change: func(d *descriptor) { d.TaskRoles["a"].DependsOn = []string{"b"} }, want: "1 0 0 map[] 1"},
		"batch work of an earlier AM": {inherited: true, want: "1 0 0 map[] 0"},
		"a service of an earlier AM":  {both: service, inherited: true, want: "0 1 0 map[] 0"},
	} {
		job := &update.Job{Request: written(c.both), Roles: map[string]update.Role{"a": c.role}, Inherited: c.inherited}
		request := must.Get(decide(t, job, update.Submitted{Request: written(c.both, c.change, command("other"))}))(t).Request
		must.Equal(t, name, fmt.Sprintf("%s %v %d", versionsOf(&request.Descriptor), request.Outright, request.Update), c.want)
	}
}

func TestATimeLimitThatHasPassedIsRefused(t *testing.T) {
	job := &update.Job{Request: written(), RunTime: time.Hour}
	_, err := decide(t, job, update.Submitted{Request: written(func(d *descriptor) { d.MaxRunTimeSec = 60 })})
	must.Contain(t, fmt.Sprint(err), "has already run for 1h0m0s")
	must.Get(decide(t, job, update.Submitted{Request: written(func(d *descriptor) { d.MaxRunTimeSec = 7200 })}))(t)
}

func TestAnElasticRoleRestartsOnlyIfItsSizeIsNoLongerAllowed(t *testing.T) {
	sizes := func(least, most, unit int) edit {
		return func(d *descriptor) {
			d.RestartScope = framework.RestartGang
			d.TaskRoles["a"].MinTaskNumber = least
			d.TaskRoles["a"].TaskNumber = most
			d.TaskRoles["a"].ScaleUnitNumber = unit
		}
	}
	for want, c := range map[string]struct {
		change   edit
		restarts bool
	}{
		"from 2 to 16 tasks, and goes on with 4":  {sizes(2, 16, 1), false},
		"4 tasks, and goes on with 4":             {sizes(0, 4, 1), false},
		"from 6 to 8 tasks, and goes from 4 to 6": {sizes(6, 8, 1), true},
		"from 3 to 6 tasks, and goes from 4 to 3": {sizes(2, 8, 3), true},
	} {
		job := &update.Job{Request: written(sizes(2, 8, 1)), Roles: map[string]update.Role{"a": {Size: 4}}}
		plan := must.Get(decide(t, job, update.Submitted{Request: written(c.change)}))(t)
		must.Contain(t, asJSON(t, plan), want)
		must.Equal(t, want+": it restarts", plan.Restarts, c.restarts)
	}
}
