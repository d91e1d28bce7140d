//! Moves the alarms that were stored under a wrong clock to their true time.

use rusqlite::{Connection, params};
use tagbridge_core::clock::ClockStep;
use tagbridge_core::series::{Time, Window};

/// Moves a server's rows by the size of the step. Call it once for each step and server, before storing any event that
/// has a time from the new clock.
pub fn follow_step(connection: &mut Connection, server: &str, step: ClockStep) -> anyhow::Result<()> {
    let Some(since) = step.wrong_since else { return Ok(()) };
    let transaction = connection.transaction()?;
    let columns = [("events", "time"), ("states", "time"), ("states", "since"), ("baselines", "time")];
    for (table, column) in columns {
        // Rows are first given negative times, so that none replaces a row that has not been moved yet.
        let away =
            format!("UPDATE {table} SET {column} = -{column} WHERE server = ? AND {column} BETWEEN ? AND ?");
        transaction.execute(&away, params![server, since.millis().max(1), step.from.millis()])?;
        let back = format!(
            "UPDATE OR REPLACE {table} SET {column} = ? - {column} WHERE server = ? AND {column} BETWEEN ? AND ?"
        );
        transaction
            .execute(&back, params![step.millis(), server, -step.from.millis(), -since.millis().max(1)])?;
    }
    let mut take = transaction.prepare(
        "DELETE FROM spans WHERE server = ? AND end >= ? AND start <= ? RETURNING start, end, followed_by",
    )?;
    let spans = take.query_map(params![server, since.millis(), step.from.millis()], |row| row.try_into())?;
    for (start, end, followed_by) in spans.collect::<Result<Vec<(i64, i64, Option<String>)>, _>>()? {
        for part in step.corrected_parts(Window::new(Time::from_millis(start), Time::from_millis(end))) {
            let values = params![server, part.start().millis(), part.end().millis(), followed_by];
            transaction.execute("INSERT OR REPLACE INTO spans VALUES (?, ?, ?, ?)", values)?;
        }
    }
    drop(take);
    Ok(transaction.commit()?)
}

#[cfg(test)]
mod tests {
    use tagbridge_core::series::GapReason;

    use super::*;
    use crate::alarms::{AlarmLog, Entry, NewEvent};

    #[test]
    fn events_and_the_time_listened_move_with_a_step_and_earlier_ones_stay() {
        let (folder, at) = (tempfile::tempdir().unwrap(), Time::from_millis);
        let log = AlarmLog::open(folder.path()).unwrap();
        let entry = |time| Entry {
            event: NewEvent { time: at(time), ..NewEvent::default() },
            asset_id: None,
            tag: None,
        };
        let down = Some(GapReason::ApplianceDown);
        let spans = [(Window::new(at(100), at(200)), down), (Window::new(at(800), at(900)), down)];
        log.write("plc", &[entry(150), entry(850)], &spans, None).unwrap();
        log.write("other", &[entry(860)], &[], None).unwrap();

        log.follow_clock_step("plc", ClockStep { from: at(900), to: at(400), wrong_since: Some(at(250)) })
            .unwrap();
        assert_eq!(
            Vec::from_iter(log.after(0, 9).unwrap().iter().map(|event| event.time)),
            [150, 350, 860].map(at)
        );
        let gaps = log.gaps("plc", Window::new(at(100), at(1_000))).unwrap();
        let want = [Window::new(at(200), at(300)), Window::new(at(400), at(1_000))];
        assert_eq!(Vec::from_iter(gaps.iter().map(|gap| gap.window)), want);
    }
}
