// Package harness tests Heddle as its users meet it: the real binary, serving
// from a real cluster, running real processes.
//
//	func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }
//
//	func TestHello(t *testing.T) {
//		harness.On(t, harness.All, harness.Options{}, func(t *testing.T, server *harness.Server) {
//			job := server.Submit("hello", `
//				taskRoles:
//				  main: {taskNumber: 1, taskService: {entryPoint: echo hello}}`)
//			job.AwaitExit(0)
//			job.AwaitLog("main", 0, "hello")
//		})
//	}
//
// Functions fail the test instead of returning errors, so call them from its
// goroutine. A test that fails prints its statuses and logs. When a test ends
// its frameworks are deleted, and it fails if any of their processes outlives
// that. Whatever is left is then killed, even if the test binary itself dies.
//
// It needs Linux, whose /proc says which processes belong to a test.
package harness
