package conf

import (
	"cmp"
	"fmt"
	"net"
	"strings"
)

const (
	rmPrefix = "yarn.resourcemanager."
	// anyHost is Hadoop's default host name. It says nothing about where the RM is.
	anyHost = "0.0.0.0"
)

// Lookup returns a setting, or "" if it is not set. Settings come from files or
// from a running ResourceManager.
type Lookup func(key string) (string, error)

// WebURLs returns the web address of every ResourceManager.
func WebURLs(lookup Lookup) ([]string, error) {
	policy, err := lookup("yarn.http.policy")
	if err != nil {
		return nil, err
	}
	if strings.EqualFold(policy, "HTTPS_ONLY") {
		return addresses(lookup, "webapp.https.address", "https://", "localhost", "8090")
	}
	return addresses(lookup, "webapp.address", "http://", "localhost", "8088")
}

// SchedulerAddresses returns the host:port at which each ResourceManager takes
// an ApplicationMaster's calls. defaultHost stands in where the settings name none.
func SchedulerAddresses(lookup Lookup, defaultHost string) ([]string, error) {
	return addresses(lookup, "scheduler.address", "", defaultHost, "8030")
}

// ClientAddresses is SchedulerAddresses for the calls of an application's submitter.
func ClientAddresses(lookup Lookup, defaultHost string) ([]string, error) {
	return addresses(lookup, "address", "", defaultHost, "8032")
}

// addresses returns one setting of every ResourceManager, as the prefix and host:port.
func addresses(lookup Lookup, key, prefix, defaultHost, defaultPort string) ([]string, error) {
	suffixes, err := rmSuffixes(lookup)
	if err != nil {
		return nil, err
	}
	var all []string
	for _, suffix := range suffixes {
		address, err := lookup(rmPrefix + key + suffix)
		if err != nil {
			return nil, err
		}
		hostname, err := lookup(rmPrefix + "hostname" + suffix)
		if err != nil {
			return nil, err
		}
		if suffix != "" && address == "" && hostname == "" {
			return nil, fmt.Errorf("neither %s nor %s is set", rmPrefix+key+suffix, rmPrefix+"hostname"+suffix)
		}
		host, port, err := net.SplitHostPort(address)
		if err != nil {
			host = address
			port = defaultPort
		}
		host = cmp.Or(specific(host), specific(hostname), defaultHost)
		if strings.Contains(host, "${") {
			return nil, fmt.Errorf("%s is %q, which uses a variable that is not defined", rmPrefix+key+suffix, host)
		}
		all = append(all, prefix+net.JoinHostPort(host, port))
	}
	return all, nil
}

func specific(host string) string {
	if host == anyHost || host == "::" || host == "${"+rmPrefix+"hostname}" {
		return ""
	}
	return host
}

// rmSuffixes returns what each ResourceManager's keys end in.
func rmSuffixes(lookup Lookup) ([]string, error) {
	enabled, err := lookup(rmPrefix + "ha.enabled")
	if err != nil || !strings.EqualFold(enabled, "true") {
		return []string{""}, err
	}
	ids, err := lookup(rmPrefix + "ha.rm-ids")
	if err != nil {
		return nil, err
	}
	var suffixes []string
	for id := range strings.SplitSeq(ids, ",") {
		id = strings.TrimSpace(id)
		if id != "" {
			suffixes = append(suffixes, "."+id)
		}
	}
	if len(suffixes) == 0 {
		return nil, fmt.Errorf("%sha.enabled is true, but %sha.rm-ids names no ResourceManager", rmPrefix, rmPrefix)
	}
	return suffixes, nil
}
