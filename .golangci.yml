version: "2"

run:
  timeout: 10m
  build-tags: [chaos, soak, kerberos, frameworks, dist, production]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - forbidigo
    - gocognit
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
  settings:
    # The import rules of docs/architecture.md. Tests may import anything.
    depguard:
      rules:
        base:
          list-mode: lax
          files: ["**/internal/base/**", "${base-path}/framework/**", "!$test"]
          allow: [github.com/heddle/heddle/internal/base/]
          deny:
            - {pkg: github.com/heddle/heddle, desc: framework and base import only base}
        zkstore:
          files: ["**/zkstore/**", "!$test"]
          deny:
            - {pkg: github.com/heddle/heddle/internal/placement, desc: the store knows nothing of leases}
            - {pkg: github.com/heddle/heddle/selection, desc: the store knows nothing of leases}
        job:
          files: ["**/am/internal/job/**", "!$test"]
          deny:
            - {pkg: context, desc: the AM's core does no I/O}
            - {pkg: os, desc: the AM's core does no I/O}
            - {pkg: net/http, desc: the AM's core does no I/O}
        contained:
          files: ["${base-path}/{am,zkstore,requestmanager,statusmanager,yarn}/**", "**/internal/placement/**", "**/internal/outputs/{*.go,coordinator/**,remote/**}", "!$test"]
          deny:
            - {pkg: golang.org/x/sync/errgroup, desc: "an AM's panic must not end the server; use contain.NewGroup"}
        embedded:
          files: ["!**/internal/{embedded,server,cli}/**", "!${base-path}/{test,bench}/**", "!$test"]
          deny:
            - {pkg: github.com/heddle/heddle/internal/embedded, desc: only server and cli import the embedded cluster}
        executor:
          files: ["**/internal/executor/**", "!$test"]
          deny:
            - {pkg: github.com/heddle/heddle/am, desc: an executor reaches the AM only through protocol}
            - {pkg: github.com/heddle/heddle/zkstore, desc: an executor never reads the store}
            - {pkg: github.com/heddle/heddle/internal/server, desc: an executor reaches servers only through protocol}
        product:
          files: ["!${base-path}/{test,bench}/**", "!$test"]
          deny:
            - {pkg: github.com/heddle/heddle/test, desc: product code imports no test helper}
            - {pkg: github.com/heddle/heddle/bench, desc: product code imports no benchmark}
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^time\.(Now|Since|Until|Sleep|After|AfterFunc|Tick|NewTimer|NewTicker)$
          msg: the AM's core is given the time; use Job.now and Job.after
        - pattern: ^rand\.(N|U?[Ii]nt\w*|Float\w*|Perm|Shuffle)$
          msg: the AM's core is given its randomness; use Config.Random
    gocognit:
      min-complexity: 30
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets:
      - std-error-handling
    rules:
      - linters: [forbidigo]
        path-except: ^am/internal/job/
      - linters: [forbidigo]
        path: _test\.go$
      # It does not see that testing.TB's Fatal never returns.
      - path: (^|/)test/|_test\.go$
        text: SA5011

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
