<?xml version="1.0"?>
<!-- Two queues that share one machine 2:1. See docs/reference/queues.md. -->
<allocations>
  <defaultQueueSchedulingPolicy>drf</defaultQueueSchedulingPolicy>
  <!-- A queue that is below half its share for this many seconds takes it back. -->
  <defaultFairSharePreemptionTimeout>120</defaultFairSharePreemptionTimeout>

  <queue name="research"><weight>2</weight></queue>
  <queue name="default"><weight>1</weight></queue>

  <queuePlacementPolicy>
    <rule name="specified" create="false"/>
    <rule name="default"/>
  </queuePlacementPolicy>
</allocations>
