//! The appliance as a process: wiring, start, reload, stop and the control socket.
