// Package zookeeper measures what ended jobs cost a real ZooKeeper. It runs one job of each
// kind, copies the nodes that it leaves many times, and scales the growth to 100,000 jobs.
//
//	make bench-zookeeper
package zookeeper
