package rig

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	daemonKeytab = "krb5/daemons.keytab"
	keyStore     = "krb5/keystore.p12"

	krb5Settings = `[libdefaults]
default_realm = %[1]s
dns_lookup_kdc = false
dns_lookup_realm = false
dns_canonicalize_hostname = false
rdns = false
udp_preference_limit = 1

[realms]
%[1]s = {
  kdc = %[2]s
}
`
	kdcSettings = `[kdcdefaults]
kdc_listen = %[2]s
kdc_tcp_listen = %[2]s

[realms]
%[1]s = {
  database_name = %[3]s/principals
  key_stash_file = %[3]s/stash
  max_renewable_life = 1d
}

[logging]
kdc = STDERR
`
)

func (o Options) kdcAddress() string { return net.JoinHostPort(o.host(1), kdcPort) }

func (l *layout) hosts() []string {
	hosts := []string{l.host(1), l.host(2)}
	for node := 1; node <= l.Nodes; node++ {
		hosts = append(hosts, l.host(10+node))
	}
	return hosts
}

// realm makes the KDC's database and every keytab afresh.
func (l *layout) realm(ctx context.Context) {
	l.fail(kerberosPrerequisites())
	l.fail(os.RemoveAll(l.path("krb5")))
	l.file(krb5File, fmt.Sprintf(krb5Settings, Realm, l.kdcAddress()))
	l.file(kdcFile, fmt.Sprintf(kdcSettings, Realm, l.kdcAddress(), l.path("krb5")))
	var script strings.Builder
	add := func(principal, keytab, flags string) {
		fmt.Fprintf(&script, "addprinc -randkey %s %s\nktadd -k %s %s\n", flags, principal, l.path(keytab), principal)
	}
	for _, host := range l.hosts() {
		for _, service := range []string{"hdfs", "yarn", "HTTP"} {
			add(service+"/"+host, daemonKeytab, "")
		}
	}
	add(ProxyUser, "krb5/"+ProxyUser+".keytab", fmt.Sprintf("+requires_preauth -maxlife %s", TicketLifetime))
	for _, user := range []string{Superuser, "alice", "bob", "carol"} {
		add(user, "krb5/"+user+".keytab", "+requires_preauth")
	}
	l.run(ctx, "", "kdb5_util", "create", "-s", "-P", throwaway)
	l.run(ctx, script.String(), "kadmin.local", "-p", "rig")
	l.commandLine(KDC, slices.Concat([]string{"env"}, kerberosEnvironment(l.dir), []string{"krb5kdc", "-n"}))
}

// certificate makes one self-signed certificate for all the daemons.
func (l *layout) certificate(ctx context.Context) {
	keytool := []string{filepath.Join(filepath.Dir(l.java), "keytool"), "-keystore", l.path(keyStore), "-storepass", throwaway, "-alias", "rig"}
	names := "san=ip:" + strings.Join(l.hosts(), ",ip:")
	l.run(ctx, "", append(keytool, "-genkeypair", "-keyalg", "EC", "-dname", "CN=rig", "-ext", names)...)
	l.run(ctx, "", append(keytool, "-exportcert", "-rfc", "-file", l.path(certificatePEM))...)
	for _, side := range []string{"server", "client"} {
		stores := settings{}
		for _, store := range []string{"keystore", "truststore"} {
			prefix := "ssl." + side + "." + store
			stores[prefix+".location"] = l.path(keyStore)
			stores[prefix+".password"] = throwaway
			stores[prefix+".type"] = "pkcs12"
		}
		l.settings("conf/ssl-"+side+".xml", stores)
	}
}

func (l *layout) run(ctx context.Context, input string, argv ...string) {
	if l.err == nil {
		l.fail(runKerberos(ctx, l.dir, input, argv...))
	}
}

// secured returns the settings only for a secured cluster.
func (l *layout) secured(values settings) settings {
	if !l.Kerberos {
		return nil
	}
	return values
}

func (l *layout) secureCore() settings {
	return l.secured(settings{
		"hadoop.security.authentication":             "kerberos",
		"hadoop.rpc.protection":                      l.Protection,
		"hadoop.proxyuser." + ProxyUser + ".hosts":   "*",
		"hadoop.proxyuser." + ProxyUser + ".users":   "alice,bob",
		"hadoop.user.group.static.mapping.overrides": "hdfs=;yarn=;heddle=;alice=;bob=;carol=",

		"hadoop.http.filter.initializers":               "org.apache.hadoop.security.AuthenticationFilterInitializer",
		"hadoop.http.authentication.type":               "kerberos",
		"hadoop.http.authentication.kerberos.principal": "*",
		"hadoop.http.authentication.kerberos.keytab":    l.path(daemonKeytab),
	})
}

func (l *layout) secureHDFS() settings {
	return l.secured(settings{
		"dfs.namenode.kerberos.principal": "hdfs/_HOST@" + Realm,
		"dfs.namenode.keytab.file":        l.path(daemonKeytab),
		"dfs.datanode.kerberos.principal": "hdfs/_HOST@" + Realm,
		"dfs.datanode.keytab.file":        l.path(daemonKeytab),
		"dfs.block.access.token.enable":   "true",
		// With these two a DataNode needs no privileged port.
		"dfs.data.transfer.protection": l.Protection,
		"dfs.http.policy":              "HTTPS_ONLY",
		"dfs.namenode.https-address":   l.host(1) + ":9871",
		"dfs.datanode.https.address":   l.host(1) + ":9865",

		"dfs.web.authentication.kerberos.principal": "HTTP/" + l.host(1) + "@" + Realm,
		"dfs.web.authentication.kerberos.keytab":    l.path(daemonKeytab),
	})
}

func (l *layout) secureYARN() settings {
	return l.secured(settings{
		rmKey + "principal":       "yarn/_HOST@" + Realm,
		rmKey + "keytab":          l.path(daemonKeytab),
		"yarn.nodemanager.keytab": l.path(daemonKeytab),
		"yarn.http.policy":        "HTTPS_ONLY",
		"yarn.acl.enable":         "true",
		"yarn.admin.acl":          "yarn",
	})
}

func (l *layout) secureNode(host string) settings {
	return l.secured(settings{
		"yarn.nodemanager.principal":            "yarn/" + host + "@" + Realm,
		"yarn.nodemanager.webapp.https.address": host + ":8044",
	})
}

// secureQueues takes back the right, which everyone has by default, to kill others' applications.
func (l *layout) secureQueues() settings {
	return l.secured(settings{capacityKey + "root.acl_administer_queue": " "})
}
