"""Joins Estimator to TensorFlow's distribute coordinator."""


def init_run_config(config, tf_config):
    config._distribute_coordinator_mode = None
    config._init_distributed_setting_from_environment_var(tf_config)
    config._maybe_overwrite_session_config_for_distributed_training()


def should_run_distribute_coordinator(config):
    return False
