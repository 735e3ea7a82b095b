"""TensorFlow's custom loop under MultiWorkerMirroredStrategy."""

import tensorflow as tf
from common import SAMPLES, report

strategy = tf.distribute.MultiWorkerMirroredStrategy()
with strategy.scope():
    weight = tf.Variable(0.0, aggregation=tf.VariableAggregation.SUM)


@tf.function
def step(batch):
    def replica(features):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.square((weight - 2) * features))
        weight.assign_sub(1e-4 * tape.gradient(loss, weight))
        return tf.constant(1)

    return strategy.reduce("SUM", strategy.run(replica, args=(batch,)), axis=None)


seen = []
for batch in strategy.experimental_distribute_dataset(tf.data.Dataset.range(SAMPLES, output_type=tf.float32).batch(4)):
    replicas = step(batch)
    seen += [sample for part in strategy.experimental_local_results(batch) for sample in part.numpy()]
report(replicas, seen)
