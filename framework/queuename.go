package framework

import "strings"

// SameQueue reports whether two names may mean one queue. YARN takes a full path such as
// root.lab.vision, and also its end: lab.vision, or vision.
func SameQueue(a, b string) bool {
	return a == b || strings.HasSuffix(a, "."+b) || strings.HasSuffix(b, "."+a)
}
