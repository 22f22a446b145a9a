//! Source connectors in a whole server, on a disk that can lose power, stall, fill up and fail.

mod audit;
mod disk_faults;
mod machine;
mod power_cuts;
