package credentials

import (
	"encoding/base64"
	"fmt"
	"time"
)

// KindHDFS is the kind of the token that admits a user to HDFS.
const KindHDFS = "HDFS_DELEGATION_TOKEN"

// Delegation is what a delegation token says of itself. Only its issuer can tell
// whether that is true.
type Delegation struct {
	Owner, Renewer string
	// A token works from Issued for as long as it is renewed, but never past Ends.
	Issued, Ends time.Time
}

// Delegation decodes the identifier of a delegation token.
func (t Token) Delegation() (Delegation, error) {
	r := writableReader{data: t.Identifier}
	r.take(1) // The version.
	d := Delegation{Owner: string(r.item()), Renewer: string(r.item())}
	r.item() // The proxy that asked for it.
	d.Issued = time.UnixMilli(int64(r.number()))
	d.Ends = time.UnixMilli(int64(r.number()))
	if r.damaged {
		return Delegation{}, fmt.Errorf("the %s %w", t, errDamaged)
	}
	return d, nil
}

// URLString encodes the token as Hadoop's REST APIs take it.
func (t Token) URLString() string {
	return base64.RawURLEncoding.EncodeToString(appendItems(nil, t.Identifier, t.Password, []byte(t.Kind), []byte(t.Service)))
}
