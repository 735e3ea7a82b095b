# Sections, and lists both indented and not.
zookeeper:
  - a:2181
  - b:2181
  - c:2181
nodes:
- gpus: 4
  cpus: 32
  label: big
- gpus: 0
  cpus: 16
am:
  max-attempts: 5
  gang-timeout: 01:30:00
  retry-max-delay: 2 min
acl:
  root-admins:
  - alice
  - bob
  - carol
  enable: true
log-level: debug
