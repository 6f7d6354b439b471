"""Ways to start a coordinator and its workers. `start.open_coordinator` picks one."""
