//! A user's program: it appends numbered events, adds them up, and now and then saves its place.
//!
//! Usage: `main DIR EVENTS`

use std::error::Error;

use log_store::Store;

fn main() -> Result<(), Box<dyn Error>> {
    let args: Vec<String> = std::env::args().collect();
    let (store, more) = (Store::open(&args[1])?, args[2].parse::<i64>()?);
    let (events, places) = (store.log("events")?, store.log("places")?);

    let (mut offset, mut sum) = (0, 0);
    if let Some(place) = places.reader((places.offsets().end - 1).max(0)).next() {
        let place = String::from_utf8(place?.value.ok_or("no value")?.to_vec())?;
        let (saved_offset, saved_sum) = place.split_once(' ').ok_or("no space")?;
        (offset, sum) = (saved_offset.parse()?, saved_sum.parse()?);
    }
    println!("resumed {offset}");

    let (mut reader, end) = (events.reader(offset), events.offsets().end);
    for number in end..end + more {
        events.append([&number.to_string()])?;
        for event in &mut reader {
            sum += str::from_utf8(&event?.value.ok_or("no value")?)?.parse::<i64>()?;
        }
        if number % 100 == 99 {
            events.sync()?;
            places.append([&format!("{} {sum}", reader.offset())])?;
            println!("saved {}", reader.offset());
        }
    }
    println!("total {} {sum}", reader.offset());
    Ok(())
}
