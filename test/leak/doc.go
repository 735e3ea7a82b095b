// Package leak checks that a server and its AMs give back what they took for
// 10,000 task restarts and 1,000 frameworks. Its test is behind the build tag soak.
// docs/performance.md#leaks gives the measured growth.
package leak
