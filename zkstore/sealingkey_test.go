package zkstore_test

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/zkstore"
)

func TestTheSealingKeyNeedsTheStoreSecret(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "store.db")
	store := must.Get(zkstore.Open(t.Context(), openFile(t, path)))(t)
	keyOf := func(secret string) []byte { return must.Get(store.SealingKey(t.Context(), secret))(t) }
	key := keyOf("the first secret")
	must.Equal(t, "the key of a second server", keyOf("the first secret"), key)
	must.Equal(t, "another secret has it", bytes.Equal(keyOf("a stranger's"), key), false)
	for _, hidden := range [][]byte{key, []byte("the first secret")} {
		must.Equal(t, "the file holds it", bytes.Contains(must.Get(os.ReadFile(path))(t), hidden), false)
	}

	for range 2 {
		must.Succeed(t, store.RewrapSealingKey(t.Context(), "the first secret", "the next secret"))
	}
	must.Equal(t, "the key after a change", keyOf("the next secret"), key)
	must.Equal(t, "the old secret has it", bytes.Equal(keyOf("the first secret"), key), false)
}
