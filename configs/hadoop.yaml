# A server for a Hadoop cluster:  heddle serve --config hadoop.yaml
#
# Check it first with:  heddle doctor --config hadoop.yaml
# docs/reference/configuration.md lists every key.

# The web address of each ResourceManager.
yarn: [http://rm1.example.org:8088, http://rm2.example.org:8088]
zookeeper: [zk1.example.org:2181, zk2.example.org:2181, zk3.example.org:2181]

# Nodes fetch from the server, so it cannot stay on loopback.
listen: 0.0.0.0:9086
# advertise-url: https://heddle.example.org:9086

# A folder that all nodes share. Each job gets its HEDDLE_OUTPUT_DIR under it.
# Without one, outputs are kept in HDFS or, with no HDFS, in the blob folder.
# output-root: /mnt/shared/heddle

# Closes Heddle's znodes to other clients. Without it, the first server generates
# zookeeper.secret in its data folder. Back that up, and copy it to other servers.
# zookeeper-secret-file: /etc/heddle/zookeeper.secret

# Without these the server makes its own certificate, and users need ca.pem from its data folder.
# tls-cert-file: /etc/heddle/server.pem
# tls-key-file: /etc/heddle/server.key

# Under Kerberos:
# keytab: /etc/heddle/heddle.keytab
# hadoop-conf-dir: /etc/hadoop/conf

log-format: json
service:
  retain-completed: 90d
