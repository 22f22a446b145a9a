//! The clock and the file layer, real and simulated.
