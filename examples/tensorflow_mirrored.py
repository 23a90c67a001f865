"""TensorFlow's multi-worker training, checked against one process that trains on all the data.

Run it with:

    gorun -np 2 -H node1,node2 examples/tensorflow_mirrored.py
"""

import tensorflow as tf

SAMPLES, STEPS = 240, 10


def gradient(weights: tf.Variable, features: tf.Tensor) -> tf.Tensor:
    with tf.GradientTape() as tape:
        errors = tf.linalg.matvec(features, weights) - tf.reduce_sum(features, axis=1)
        loss = tf.reduce_sum(tf.square(errors)) / SAMPLES
    return tape.gradient(loss, weights)


def main() -> None:
    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    features = tf.random.stateless_normal([SAMPLES, 4], seed=[0, 0])
    with strategy.scope():
        weights = tf.Variable(tf.zeros(4), aggregation=tf.VariableAggregation.SUM)

    def step() -> None:
        replica = tf.distribute.get_replica_context()
        share = features[replica.replica_id_in_sync_group :: replica.num_replicas_in_sync]
        weights.assign_sub(0.1 * gradient(weights, share))  # summed over the replicas

    run_step = tf.function(lambda: strategy.run(step))
    alone = tf.Variable(tf.zeros(4))
    for _ in range(STEPS):
        run_step()
        alone.assign_sub(0.1 * gradient(alone, features))
    tf.debugging.assert_near(weights, alone, atol=1e-5)
    rank, size = strategy.cluster_resolver.task_id, strategy.num_replicas_in_sync
    print(f"worker {rank} of {size} has the same weights as one process")


if __name__ == "__main__":
    main()
