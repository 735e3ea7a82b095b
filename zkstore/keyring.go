package zkstore

import (
	"crypto/rand"
	"encoding/json"
	"slices"
	"time"

	"github.com/heddle/heddle/internal/secrets"
)

const formerSecretLabel = "FormerSecret"

// keyGrace is how long former keys outlast their applications. A task on a node that was cut
// off must still be recognised, to be told that its application has ended.
const keyGrace = 24 * time.Hour

// keyring is who may reach a root that has a secret. Only servers can read it, even while the
// rest is open. The policy follows from it, and the two are always written together.
//
// Closing a root and changing its secret take the same steps, each of them one write:
//
//  1. A server makes the keyring, or ChangeSecret puts the new secret in it. Nobody is shut out.
//  2. Once no live server needs the old way in, the leader withdraws it. Whoever had it may have
//     copied the keys, so they are replaced. Each live application becomes a holder of the
//     former ones, and ACLs go on naming its logins or, if it has none, everyone.
//  3. The leader drops each holder when it ends.
//
// Every such write leaves a Sweep due, in which the leader corrects the ACLs of existing nodes.
//
// A secret also wraps the sealing key, and ZooKeeper's logs keep all that was ever written. So no
// secret is stored in the clear, not even a former one.
type keyring struct {
	// SecretID names the secret, and SecretNumber counts the root's secrets from 1.
	SecretID      string         `json:"secretId"`
	SecretNumber  int            `json:"secretNumber"`
	FormerSecrets []formerSecret `json:"formerSecrets,omitempty"`

	// Open is set until step 2, and Closing until nothing is open to everyone.
	Open    bool `json:"open,omitempty"`
	Closing bool `json:"closing,omitempty"`

	Keys       keys         `json:"keys"`
	FormerKeys []formerKeys `json:"formerKeys,omitempty"`

	Sweep *sweepScope `json:"sweep,omitempty"`
	// Foreign are some nodes whose ACLs the last full sweep was not allowed to change.
	Foreign []string `json:"foreign,omitempty"`
	// Others are some children of the root that are not the store's, and that it left alone.
	Others []string `json:"others,omitempty"`

	// secrets are this server's own and those before it, by number. The map is never changed.
	secrets map[int]string
}

// formerSecret is kept while it may open some node, which may be open to no later one.
type formerSecret struct {
	Number int    `json:"number"`
	ID     string `json:"id"`
	// Sealed is the secret, under the one that followed it.
	Sealed []byte `json:"sealed"`
	// Withdrawn is set once no server needs it, and ACLs are not to name it.
	Withdrawn bool `json:"withdrawn,omitempty"`
}

// keys are what an application's credentials derive from.
type keys struct {
	// Signing is nil where the store's ClusterKey serves.
	Signing []byte `json:"signing,omitempty"`
	// In a root that an earlier release closed, the secret numbered LoginsSecret serves as Logins.
	Logins       []byte `json:"logins,omitempty"`
	LoginsSecret int    `json:"loginsSecret,omitempty"`
}

func (k *keyring) mastersLogin(of keys) login               { return k.login(of, "masters") }
func (k *keyring) frameworkLogin(of keys, uid string) login { return k.login(of, "framework-"+uid) }

func (k *keyring) login(of keys, who string) login {
	if of.LoginsSecret != 0 {
		return deriveLogin([]byte(k.secrets[of.LoginsSecret]), who)
	}
	return deriveLogin(of.Logins, who)
}

type formerKeys struct {
	keys
	// Holders are the applications that have them and are live. Applications are all that had them.
	Holders      []holder `json:"holders,omitempty"`
	Applications []string `json:"applications,omitempty"`
	// Expires is set when the last holder ends, in epoch milliseconds.
	Expires int64 `json:"expires,omitempty"`
}

// holder is one attempt of a framework.
type holder struct {
	Job         string `json:"job"`
	UID         string `json:"uid"`
	Attempt     int    `json:"attempt"`
	Application string `json:"application,omitempty"`
	Master      Master `json:"master"`
}

func (h holder) is(record *Record) bool { return h.UID == record.UID && h.Attempt == record.Attempt }

// Master says how an application's AMs reach the store.
type Master string

const (
	// MasterInProcess uses its server's connection.
	MasterInProcess Master = "in-process"
	// MasterWithLogins was given logins by Grant, and follows the policy.
	MasterWithLogins Master = "logins"
	// MasterOlder knows nothing of the policy. It names in ACLs the secret that it was submitted
	// under or, if the root was open, has no login.
	MasterOlder Master = "older"

	// masterAnonymous is a MasterOlder of a root that was open.
	masterAnonymous Master = "anonymous"
)

// sweepScope always includes the nodes that all AMs share.
type sweepScope struct {
	All  bool     `json:"all,omitempty"`
	Jobs []string `json:"jobs,omitempty"`
}

func randomKey() []byte {
	key := make([]byte, clusterKeyBytes)
	_, _ = rand.Read(key) // It never fails.
	return key
}

// newKeyring is for a new root. Another server with the secret may have created the root's
// own node, with keys that were never stored, so even this needs a sweep.
func newKeyring(secret string) *keyring {
	return &keyring{
		SecretID: serverLogin(secret).id(), SecretNumber: 1, Keys: keys{Logins: randomKey()}, Sweep: &sweepScope{},
		secrets: map[int]string{1: secret},
	}
}

// openedWith returns the keyring as the holder of a secret knows it.
func (k *keyring) openedWith(secret string) (*keyring, error) {
	number := k.numberOf(secret)
	if number == 0 {
		return nil, ErrWrongSecret
	}
	opened := *k
	opened.secrets = map[int]string{number: secret}
	for _, former := range slices.Backward(k.FormerSecrets) {
		if former.Number >= number {
			continue
		}
		plain, err := secrets.Key(opened.secrets[former.Number+1]).Open(formerSecretLabel, former.Sealed)
		if err != nil {
			return nil, damaged(keyringPath, err)
		}
		opened.secrets[former.Number] = string(plain)
	}
	return &opened, nil
}

// changeSecret is step 1, for the holder of the present secret.
func (k *keyring) changeSecret(next string) {
	sealed := secrets.Key(next).Seal(formerSecretLabel, []byte(k.secrets[k.SecretNumber]))
	k.FormerSecrets = append(k.FormerSecrets, formerSecret{Number: k.SecretNumber, ID: k.SecretID, Sealed: sealed})
	k.SecretID = serverLogin(next).id()
	k.SecretNumber++
	k.Sweep = &sweepScope{All: true}
}

func (k *keyring) clone() *keyring {
	data, _ := json.Marshal(k) // Bytes, strings and numbers always encode.
	next := &keyring{secrets: k.secrets}
	_ = json.Unmarshal(data, next)
	return next
}

func (k *keyring) createOps() []Op {
	return []Op{createOp(keyringPath, encodePlain(k)), createOp(policyPath, encodePlain(k.policy()))}
}

func (k *keyring) setOps(version int32) []Op {
	return []Op{setOp(keyringPath, encodePlain(k), version), setOp(policyPath, encodePlain(k.policy()), version)}
}

func (k *keyring) policy() policy {
	if k.Open {
		return policy{Open: true}
	}
	p := policy{Servers: k.serverIDs(), AnonymousMasters: len(k.jobsWith(masterAnonymous)) > 0}
	for _, masters := range k.masters() {
		p.Masters = append(p.Masters, masters.id())
	}
	return p
}

func (k *keyring) serverIDs() []string {
	ids := []string{k.SecretID}
	for _, former := range k.FormerSecrets {
		if !former.Withdrawn {
			ids = append(ids, former.ID)
		}
	}
	return ids
}

// masters returns the shared logins that some AM may have.
func (k *keyring) masters() []login {
	logins := []login{k.mastersLogin(k.Keys)}
	for _, former := range k.FormerKeys {
		if slices.ContainsFunc(former.Holders, func(h holder) bool { return h.Master != MasterInProcess }) {
			logins = append(logins, k.mastersLogin(former.keys))
		}
	}
	return logins
}

// frameworkIDs names the logins that the AMs of one life may have, and says if one has none.
func (k *keyring) frameworkIDs(uid string) (ids []string, anonymous bool) {
	ids = []string{k.frameworkLogin(k.Keys, uid).id()}
	for _, former := range k.FormerKeys {
		for _, h := range former.Holders {
			if h.UID == uid && h.Master != MasterInProcess {
				ids = append(ids, k.frameworkLogin(former.keys, uid).id())
				anonymous = anonymous || h.Master == masterAnonymous
			}
		}
	}
	return ids, anonymous
}

func (k *keyring) holders() (all []holder) {
	for _, former := range k.FormerKeys {
		all = append(all, former.Holders...)
	}
	return all
}

func (k *keyring) jobsWith(master Master) (jobs []string) {
	for _, h := range k.holders() {
		if h.Master == master {
			jobs = append(jobs, h.Job)
		}
	}
	slices.Sort(jobs)
	return jobs
}

// jobsOpenToFormerSecrets lists the jobs whose logins derive from one.
func (k *keyring) jobsOpenToFormerSecrets() (jobs []string) {
	for _, former := range k.FormerKeys {
		if former.LoginsSecret == 0 {
			continue
		}
		for _, h := range former.Holders {
			if h.Master != MasterInProcess {
				jobs = append(jobs, h.Job)
			}
		}
	}
	slices.Sort(jobs)
	return jobs
}

// keysOf returns the keys of the record's attempt.
func (k *keyring) keysOf(record *Record) keys {
	for _, former := range k.FormerKeys {
		if slices.ContainsFunc(former.Holders, func(h holder) bool { return h.is(record) }) {
			return former.keys
		}
	}
	return k.Keys
}

// numberOf returns the number of a secret that has not been withdrawn, or else 0.
func (k *keyring) numberOf(secret string) int {
	id := serverLogin(secret).id()
	if id == k.SecretID {
		return k.SecretNumber
	}
	for _, former := range k.FormerSecrets {
		if !former.Withdrawn && former.ID == id {
			return former.Number
		}
	}
	return 0
}

// withdrawing reports whether step 2 is still to come.
func (k *keyring) withdrawing() bool { return k.Open || len(k.serverIDs()) > 1 }

// withdraw is step 2.
func (k *keyring) withdraw(live []holder) {
	former, earlier := formerKeys{keys: k.Keys}, k.holders()
	for _, h := range live {
		if slices.ContainsFunc(earlier, func(e holder) bool { return e.UID == h.UID && e.Attempt == h.Attempt }) {
			continue
		}
		if k.Open && h.Master == MasterOlder {
			h.Master = masterAnonymous
		}
		former.Holders = append(former.Holders, h)
		former.Applications = append(former.Applications, h.Application)
	}
	if len(former.Holders) > 0 {
		k.FormerKeys = append(k.FormerKeys, former)
	}
	k.Keys = keys{Signing: randomKey(), Logins: randomKey()}
	k.Open = false
	for i := range k.FormerSecrets {
		k.FormerSecrets[i].Withdrawn = true
	}
	k.Sweep = &sweepScope{All: true}
}

// release is step 3. It reports whether it changed anything.
func (k *keyring) release(ended []holder, now time.Time) bool {
	for i := range k.FormerKeys {
		former := &k.FormerKeys[i]
		former.Holders = slices.DeleteFunc(former.Holders, func(h holder) bool { return slices.Contains(ended, h) })
		if len(former.Holders) == 0 && former.Expires == 0 {
			former.Expires = now.Add(keyGrace).UnixMilli()
		}
	}
	for _, h := range ended {
		if k.Sweep == nil {
			k.Sweep = &sweepScope{}
		}
		k.Sweep.Jobs = append(k.Sweep.Jobs, h.Job)
	}
	before := len(k.FormerKeys)
	k.FormerKeys = slices.DeleteFunc(k.FormerKeys, func(former formerKeys) bool { return former.Expires != 0 && former.Expires < now.UnixMilli() })
	return len(ended) > 0 || len(k.FormerKeys) < before
}

// swept notes that the sweep that was due is done.
func (k *keyring) swept(foreign, others []string) {
	if k.Sweep.All {
		k.Foreign = foreign
		k.Others = others
	}
	k.Sweep = nil
	k.Closing = k.Open || len(k.jobsWith(masterAnonymous)) > 0
	if len(k.jobsOpenToFormerSecrets()) == 0 {
		k.FormerSecrets = slices.DeleteFunc(k.FormerSecrets, func(former formerSecret) bool { return former.Withdrawn })
	}
}
