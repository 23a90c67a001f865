"""TensorFlow's parameter-server training: the chief hands steps to the workers, and the ps holds the weights.

Run it with:

    cd examples && gorun --job tensorflow_ps.yaml -H node1,node2
"""

import tensorflow as tf

STEPS = 200
TRUTH = [2.0, -3.0, 0.5]


def serve(cluster: tf.distribute.cluster_resolver.ClusterResolver) -> None:
    server = tf.distribute.Server(cluster.cluster_spec(), job_name=cluster.task_type, task_index=cluster.task_id)
    server.join()  # until gorun stops it


def coordinate(cluster: tf.distribute.cluster_resolver.ClusterResolver) -> None:
    strategy = tf.distribute.ParameterServerStrategy(cluster)
    with strategy.scope():
        weights = tf.Variable(tf.zeros(3), aggregation=tf.VariableAggregation.SUM)

    def step() -> None:
        features = tf.random.normal([32, 3])
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(tf.linalg.matvec(features, weights - tf.constant(TRUTH))))
        weights.assign_sub(0.05 * tape.gradient(loss, weights))

    run_step = tf.function(lambda: strategy.run(step))
    coordinator = tf.distribute.coordinator.ClusterCoordinator(strategy)
    for _ in range(STEPS):
        coordinator.schedule(run_step)
    coordinator.join()
    tf.debugging.assert_near(weights, TRUTH, atol=0.01)
    print(f"the workers found the true weights, which are on {weights.device}")


def main() -> None:
    cluster = tf.distribute.cluster_resolver.TFConfigClusterResolver()
    if cluster.task_type == "chief":
        coordinate(cluster)
    else:
        serve(cluster)


if __name__ == "__main__":
    main()
