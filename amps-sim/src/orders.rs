//! A feed of made-up stock orders, for demos and load.

use std::fmt;

/// Each symbol with the price, in cents, that it wanders round.
const SYMBOLS: [(&str, u32); 8] = [
    ("AAPL", 22_750),
    ("AMZN", 18_640),
    ("GOOG", 16_820),
    ("IBM", 21_410),
    ("JPM", 20_980),
    ("MSFT", 42_330),
    ("NVDA", 12_170),
    ("XOM", 11_560),
];
const VENUES: [&str; 4] = ["XNYS", "XNAS", "ARCX", "BATS"];

/// One order. `Display` writes it as a JSON object.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Order {
    /// Counts up from 1.
    pub id: u64,
    /// The stock, such as `IBM`.
    pub symbol: &'static str,
    /// `buy` or `sell`.
    pub side: &'static str,
    /// The number of shares.
    pub qty: u32,
    /// The limit price in cents. The JSON has it in dollars, as `price`.
    pub price_cents: u32,
    /// The exchange, as a market identifier code.
    pub venue: &'static str,
    /// The account's number.
    pub account: u32,
}

impl fmt::Display for Order {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { id, symbol, side, qty, price_cents, venue, account } = self;
        let (dollars, cents) = (price_cents / 100, price_cents % 100);
        write!(f, r#"{{"id":{id},"symbol":"{symbol}","side":"{side}","qty":{qty},"#)?;
        write!(f, r#""price":{dollars}.{cents:02},"venue":"{venue}","account":"ACC-{account}"}}"#)
    }
}

/// An endless run of orders, the same for the same seed.
#[derive(Debug, Clone)]
pub struct Orders {
    random: fastrand::Rng,
    last_id: u64,
    prices: [u32; SYMBOLS.len()],
}

impl Orders {
    /// Starts the run that `seed` picks.
    pub fn new(seed: u64) -> Self {
        Self {
            random: fastrand::Rng::with_seed(seed),
            last_id: 0,
            prices: SYMBOLS.map(|(_, price)| price),
        }
    }
}

impl Iterator for Orders {
    type Item = Order;

    fn next(&mut self) -> Option<Order> {
        let random = &mut self.random;
        let stock = usize::from(random.u8(..SYMBOLS.len() as u8));
        let (symbol, usual) = SYMBOLS[stock];
        let price = &mut self.prices[stock];
        *price =
            price.saturating_add_signed(random.i32(-5..=5)).clamp(usual * 9 / 10, usual * 11 / 10);
        self.last_id += 1;
        // Most orders are a few round lots, and now and then one is a block.
        let lots = if random.u8(..20) == 0 { random.u32(10..=100) } else { random.u32(1..=9) };
        Some(Order {
            id: self.last_id,
            symbol,
            side: if random.bool() { "buy" } else { "sell" },
            qty: 100 * lots,
            price_cents: *price,
            venue: VENUES[usize::from(random.u8(..VENUES.len() as u8))],
            account: random.u32(1001..=1040),
        })
    }
}
