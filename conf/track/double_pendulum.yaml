name: double_pendulum
