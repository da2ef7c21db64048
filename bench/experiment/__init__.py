"""An experiment: from its arguments, through the steps of the protocol, to its findings."""
