//! AMPS connectors that write straight into partitions.
