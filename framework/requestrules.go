package framework

import (
	"reflect"
	"slices"

	"github.com/heddle/heddle/internal/base/syntax"
)

func init() {
	describe(func() Request { return Request{LaunchClientType: "UNKNOWN"} }, rules{
		"frameworkName":         {nullOmits: true},
		"frameworkDescriptor":   {required: true},
		"launchClientType":      {nullOmits: true},
		"launchClientHostName":  {nullOmits: true},
		"launchClientUserName":  {nullOmits: true},
		"firstRequestTimestamp": {nullOmits: true},
		"lastRequestTimestamp":  {nullOmits: true},
		"resumedRun":            {bounds: atLeast(0)},
		"run":                   {bounds: atLeast(0)},
		"update":                {bounds: atLeast(0)},
		"outright":              {keys: namePattern},
		"origin":                {},
		"account":               {enum: names(OwnAccount, SharedAccount)},
	})
	describe[Origin](nil, rules{"place": {}, "version": {}, "serviceVersions": {keys: namePattern}})
	describe[ExecutionTypeRequest](nil, rules{"executionType": {required: true, enum: executionTypes}})
	describe[TaskNumberRequest](nil, rules{"taskNumber": {required: true, bounds: between(0, MaxTaskNumber)}})
	describe[ProgressOverride](nil, rules{"applicationProgress": {required: true, bounds: between(0, 1)}})
	describe(func() Migration { return Migration{new(AnyLevel)} }, rules{
		"antiAffinityLevel": {enum: names(AnyLevel, NodeLevel, RackLevel)},
	})

	describe(func() LauncherRequest { return LauncherRequest{ACLConfiguration: defaultACLConfiguration()} }, rules{
		"launchingDataDeploymentVersion": {},
		"launchedDataDeploymentVersion":  {},
		"clusterConfiguration":           {},
		"aclConfiguration":               {},
	})
	describe[DataDeploymentRequest](nil, rules{
		"dataDeploymentVersionType": {required: true, enum: []string{"LAUNCHING", "LAUNCHED"}},
		"dataDeploymentVersion":     {required: true, pattern: nonEmptyPattern},
	})
	describe[ClusterConfiguration](nil, rules{"nodes": {nullable: true, nullableEntries: true, keys: nonEmptyPattern}})
	describe[NodeConfiguration](nil, rules{
		"gpuType":     {pattern: gpuTypePattern},
		"gpuNumber":   {bounds: between(0, MaxGPUs)},
		"gpuTopology": {},
		"portRanges":  {},
	})
	describe[PortRange](nil, rules{
		"begin": {required: true, bounds: between(1, MaxPort)},
		"end":   {required: true, bounds: between(1, MaxPort)},
	})
	describe(defaultACLConfiguration, rules{"namespaceAcls": {keys: namePattern}, "normalAdminUsers": {}})
	describe(func() AccessControlList { return AccessControlList{Users: []User{}} }, rules{"users": {}})
}

// portRanges reads text such as "80,2000-3000", or a list of such texts and of
// objects with begin and end.
func (r *reader) portRanges(at place) []PortRange {
	if at.node.Kind != syntax.List {
		return r.portRange(at)
	}
	var ranges []PortRange
	for i := range at.node.Items {
		ranges = append(ranges, r.portRange(at.item(i))...)
	}
	return ranges
}

func (r *reader) portRange(at place) []PortRange {
	if !at.node.IsScalar() {
		ranges := make([]PortRange, 1)
		r.value(at, reflect.ValueOf(&ranges[0]).Elem(), &rule{})
		return ranges
	}
	var ports PortSet
	if err := ports.UnmarshalText([]byte(at.node.Text)); err != nil {
		r.fail(Invalid, at, "%.200v", err)
	}
	return ports.Ranges()
}

func (p *PortRange) check(r *reader, at place) {
	if p.End > 0 && p.End < p.Begin {
		r.fail(Invalid, at, "ends at %d, before it begins at %d", p.End, p.Begin)
	}
}

func (c *ACLConfiguration) check(*reader, place) { c.NormalAdminUsers = distinct(c.NormalAdminUsers) }

func (l *AccessControlList) check(*reader, place) { l.Users = distinct(l.Users) }

func distinct(users []User) []User {
	seen := map[User]bool{}
	return slices.DeleteFunc(users, func(user User) bool {
		repeated := seen[user]
		seen[user] = true
		return repeated
	})
}
