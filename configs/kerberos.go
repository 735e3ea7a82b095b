package configs

import "errors"

// Kerberos says how the server proves itself to a secured Hadoop.
type Kerberos struct {
	// Keytab is empty to use a ticket cache, and TicketCache for the default one.
	Keytab, Principal, TicketCache string
	// CAFile vouches for the ResourceManagers' and NodeManagers' certificates.
	CAFile string
}

func (k *Kerberos) settings() []setting {
	return []setting{
		{"keytab", localPath(&k.Keytab, "FILE"), "log in to Kerberos with this keytab"},
		{"principal", verbatim(&k.Principal), "whose key in the keytab to use (default: the first)"},
		{"ticket-cache", localPath(&k.TicketCache, "FILE"), "log in to Kerberos with this ticket cache"},
		{"hadoop-ca-file", localPath(&k.CAFile, "FILE"), "the authority of Hadoop's HTTPS certificates (default: the system's)"},
	}
}

func (k *Kerberos) check(resourceManagers []string) error {
	switch {
	case k.Keytab != "" && k.TicketCache != "":
		return errors.New("give keytab or ticket-cache, not both")
	case k.Principal != "" && k.Keytab == "":
		return errors.New("principal picks a key of a keytab: give keytab too")
	case *k != (Kerberos{}) && len(resourceManagers) == 0:
		return errors.New("keytab, ticket-cache and hadoop-ca-file are for Hadoop: give yarn too")
	}
	return nil
}
