name: state_tracking
