package allocfile

import (
	"errors"
	"strings"
)

// Policy is how a queue orders its children and divides its share among them.
type Policy string

// The policies, as Hadoop's REST API spells them.
const (
	Fair Policy = "fair"
	DRF  Policy = "DRF"
	FIFO Policy = "FIFO"
)

const policyPackage = "org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.policies."

var policyClasses = map[Policy]string{
	Fair: "FairSharePolicy",
	DRF:  "DominantResourceFairnessPolicy",
	FIFO: "FifoPolicy",
}

func parsePolicy(text string) (Policy, error) {
	for policy, class := range policyClasses {
		if strings.EqualFold(text, string(policy)) || text == policyPackage+class {
			return policy, nil
		}
	}
	return "", errors.New("want fair, drf or fifo")
}

// CheckChild says why a queue with this policy cannot hold a child with the
// other, if it cannot.
func (p Policy) CheckChild(child Policy, childIsParent bool) error {
	switch {
	case p == FIFO:
		return errors.New("its parent's policy is fifo, which allows no child queues")
	case child == FIFO && childIsParent:
		return errors.New("only a leaf queue can have the policy fifo")
	case p == Fair && child == DRF:
		return errors.New("its policy is drf, which needs drf in every queue above it")
	}
	return nil
}
