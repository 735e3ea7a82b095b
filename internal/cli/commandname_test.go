package cli

import (
	"strings"
	"testing"

	"github.com/heddle/heddle/test/support/must"
)

func TestAJobIsNamedAfterItsProgramAndNeverAValue(t *testing.T) {
	// A | separates arguments that are given apart.
	for command, want := range map[string]string{
		"python|train.py|--key|secret.py":                         "train",
		"python3.12 -u src/train.py":                              "train",
		"./run.sh secret":                                         "run",
		"/opt/secret/bin/serve":                                   "serve",
		"cd secret && pip install x && python train.py":           "train",
		"torchrun|--standalone|train.py":                          "train",
		"torchrun --nproc_per_node $N train.py":                   "train",
		"python -m torch.distributed.run --nnodes=2 train.py":     "train",
		"bash|-c|K=secret python train.py":                        "train",
		"HF_TOKEN=secret true":                                    "true",
		"HF_TOKEN=secret|true":                                    "true",
		"K=a secret.py|cmd":                                       "cmd",
		"K=secret.py":                                             "job",
		"env K=secret.sh cmd":                                     "cmd",
		"env|-u|secret|cmd":                                       "job",
		"export K=secret; cmd":                                    "cmd",
		"export|K=secret":                                         "job",
		`K="a secret.py" cmd`:                                     "cmd",
		`K=a\ secret cmd`:                                         "cmd",
		"K=$(secret.sh) L=`secret` cmd":                           "cmd",
		"source secret.sh; cmd":                                   "cmd",
		"bash -c 'K=secret cmd'":                                  "bash",
		"python|-c|secret.py":                                     "python",
		"python -m tool secret.py":                                "python",
		"python tool secret.py":                                   "python",
		"torchrun --rdzv-id secret.py train.py":                   "torchrun",
		"uv run https://me:secret@host/secret.py":                 "uv",
		"curl https://me:secret@host/secret.sh":                   "curl",
		"https://me:secret@host":                                  "job",
		"--token secret train.py":                                 "job",
		"--token=secret|train.py":                                 "job",
		"echo secret.py":                                          "echo",
		"cat <<END\nsecret.py\nEND":                               "cat",
		"for k in secret.py; do cmd; done # secret.py":            "cmd",
		"K='secret cmd":                                           "job",
		"python \"$(echo secret).py\" >secret.sh 2>&1 <secret.py": "python",
	} {
		name := commandName(strings.Split(command, "|"))
		must.Equal(t, "the name for "+command, name[:strings.LastIndexByte(name, '-')], want)
	}
}
