//! The clock rules and the retention rule, case by case.

use super::*;

const TRUE: Time = Time::from_millis(1_800_000_000_000);
const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3_600);
const DAY: Duration = Duration::from_secs(86_400);

fn started(system: Time, memory: &ClockMemory) -> Clock {
    let clock = Clock::manual(system);
    clock.restore(memory, memory.last_time, true);
    clock
}

/// The memory of a run that ended a minute before `TRUE`, beside a server whose clock is right.
fn correct_run() -> ClockMemory {
    let clock = started(TRUE - MINUTE, &ClockMemory::default());
    clock.observe_server_clock("plc", TRUE - MINUTE);
    clock.memory()
}

/// A run of an hour up to `TRUE`, in which the appliance was two hours ahead and the server `skew` ahead.
fn run_ahead(skew: Duration) -> Clock {
    let clock = started(TRUE + HOUR, &ClockMemory::default());
    clock.observe_server_clock("plc", TRUE - HOUR + skew);
    clock.advance(HOUR);
    clock.observe_server_clock("plc", TRUE + skew);
    clock
}

const RUN_MOVED_BACK: ClockStep = ClockStep {
    from: Time::from_millis(TRUE.millis() + 7_200_000),
    to: TRUE,
    wrong_since: Some(Time::from_millis(TRUE.millis() + 3_600_000)),
};

#[test]
fn a_jump_of_the_system_clock_alone_is_not_followed() {
    for wrong in [TRUE + 365 * DAY, TRUE - HOUR, Time::default()] {
        let clock = started(TRUE, &correct_run());
        clock.set_system_clock(wrong);
        clock.advance(MINUTE);
        clock.observe_server_clock("plc", TRUE + MINUTE);
        let reading = clock.read();
        assert_eq!(
            (reading.now, reading.system_ahead, reading.steps),
            (TRUE + MINUTE, wrong.millis_since(TRUE), 0)
        );
        clock.set_system_clock(TRUE + MINUTE);
        assert_eq!(clock.read().system_ahead, 0);
    }
}

#[test]
fn a_small_correction_is_made_up_within_fifteen_seconds_and_time_never_runs_backwards() {
    let (clock, mut last) = (Clock::manual(TRUE), TRUE);
    clock.set_system_clock(TRUE.plus_millis(-9_900));
    for _ in 0..15_000 {
        clock.advance(Duration::from_millis(1));
        assert!(std::mem::replace(&mut last, clock.now()) <= last);
    }
    assert_eq!((last, clock.read().steps), (TRUE.plus_millis(5_100), 0));
}

#[test]
fn a_system_clock_that_is_set_right_wins_beside_a_server_that_is_a_little_off() {
    let (clock, skew) = (run_ahead(Duration::from_secs(40)), Duration::from_secs(40));
    let memory = clock.memory();
    clock.set_system_clock(TRUE);
    clock.observe_server_clock("plc", TRUE + skew);
    assert_eq!(clock.steps_after(0), [RUN_MOVED_BACK]);

    let set_while_stopped = started(TRUE, &memory);
    assert!(!set_while_stopped.is_credible());
    set_while_stopped.observe_server_clock("plc", TRUE + skew);
    assert_eq!(set_while_stopped.steps_after(0), [RUN_MOVED_BACK]);
}

#[test]
fn a_time_service_or_an_orderly_restart_confirms_a_jump_that_no_server_does() {
    let skew = 5 * HOUR;
    let set_right = || {
        let clock = run_ahead(skew);
        clock.set_system_clock(TRUE);
        clock.observe_server_clock("plc", TRUE + skew);
        assert_eq!(clock.read().system_ahead, -7_200_000);
        clock
    };
    let clock = set_right();
    clock.set_synchronised(true);
    clock.advance(MINUTE);
    assert_eq!((clock.now(), clock.steps_after(0)[0].wrong_since), (TRUE + MINUTE, Some(TRUE + HOUR)));

    let clock = set_right();
    assert!(!started(TRUE, &clock.memory()).is_credible(), "a power cut confirms nothing");
    clock.note_orderly_stop();
    assert_eq!(started(TRUE, &clock.memory()).steps_after(0), [RUN_MOVED_BACK]);
}

#[test]
fn a_controller_whose_clock_paused_during_a_shutdown_does_not_move_the_system_clock() {
    let clock = started(TRUE + 14 * DAY, &correct_run());
    clock.observe_server_clock("plc", TRUE);
    assert_eq!((clock.now(), clock.read().system_ahead, clock.read().steps), (TRUE + 14 * DAY, 0, 0));
}

#[test]
fn one_server_does_not_outvote_the_others() {
    let clock = started(TRUE, &correct_run());
    clock.observe_server_clock("plc", TRUE);
    clock.set_system_clock(TRUE + HOUR);
    clock.observe_server_clock("summer time", TRUE + HOUR);
    assert_eq!(clock.now(), TRUE);
}

#[test]
fn a_pause_of_the_whole_machine_moves_nothing_from_before_it() {
    let clock = run_ahead(Duration::ZERO);
    clock.set_system_clock(TRUE + 9 * HOUR);
    clock.set_synchronised(true);
    clock.observe_server_clock("plc", TRUE + 7 * HOUR);
    clock.advance(MINUTE);
    assert_eq!(clock.now(), TRUE + 9 * HOUR + MINUTE);
    assert_eq!(clock.steps_after(0)[0].wrong_since, Some(TRUE + 2 * HOUR));
}

#[test]
fn after_a_boot_in_1970_a_server_gives_the_time_until_the_system_clock_is_set() {
    let (clock, wrong) = (started(Time::default(), &correct_run()), TRUE + 365 * DAY);
    clock.observe_server_clock("unset", Time::from_millis(5));
    assert!(!clock.is_credible());
    clock.observe_server_clock("plc", wrong);
    assert_eq!(clock.now(), wrong);
    assert!(clock.expired_before(Retained::History, 35 * DAY) <= TRUE - 35 * DAY);
    clock.set_system_clock(TRUE);
    assert_eq!(clock.now(), TRUE);
    assert_eq!(clock.steps_after(1)[0].to, TRUE);
}

#[test]
fn a_shared_time_source_that_is_wrong_for_a_moment_is_taken_back_and_deletes_nothing() {
    for error in [365 * 86_400_000, -200 * 86_400_000] {
        let (clock, cutoff) = (started(TRUE, &correct_run()), TRUE - MINUTE - 35 * DAY);
        assert_eq!(clock.expired_before(Retained::Events, 35 * DAY), cutoff);
        clock.observe_server_clock("plc", TRUE);
        for time in [TRUE.plus_millis(error), TRUE + MINUTE] {
            clock.set_system_clock(time);
            clock.observe_server_clock("plc", time);
            clock.advance(MINUTE);
            assert!(clock.expired_before(Retained::Events, 35 * DAY) <= cutoff + 4 * MINUTE);
        }
        assert_eq!(clock.steps_after(1)[0].wrong_since, Some(TRUE.plus_millis(error)));
        assert!(clock.expired_before(Retained::Events, 35 * DAY) >= cutoff);
    }
}

#[test]
fn a_lowered_limit_waits_a_day_across_restarts_and_then_catches_up_slowly() {
    let clock = started(TRUE, &ClockMemory::default());
    let limits = |clock: &Clock, days: u32, size| {
        (clock.expired_before(Retained::Audit, days * DAY), clock.size_in_force(Retained::Audit, size))
    };
    assert_eq!([limits(&clock, 35, 900), limits(&clock, 2, 100)], [(TRUE - 35 * DAY, 900); 2]);
    clock.advance(23 * HOUR);
    let clock = started(TRUE + 23 * HOUR, &clock.memory());
    assert_eq!(limits(&clock, 2, 100), (TRUE + 23 * HOUR - 35 * DAY, 900));
    assert_eq!(
        clock.lowered_limits()[0].to_string(),
        "audit.keep was lowered from 35 d to 2 d. After 1 h more of running, tagbridge begins to delete audit \
         records older than 2 d. To prevent that, raise it again and reload"
    );
    clock.advance(HOUR);
    assert_eq!((limits(&clock, 2, 100), clock.lowered_limits()), ((TRUE - 34 * DAY, 100), vec![]));
    clock.advance(DAY);
    assert_eq!(limits(&clock, 2, 100).0, TRUE - 32 * DAY);
    assert_eq!(limits(&clock, 90, 900), (TRUE - 88 * DAY, 900));
}

#[test]
fn nothing_expires_before_the_last_runs_cutoffs_are_known() {
    assert_eq!(Clock::system().expired_before(Retained::Audit, DAY), Time::MIN);
}
