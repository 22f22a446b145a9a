"""Three brokers and etcd, each on a host of its own, and the faults that befall a cluster."""
