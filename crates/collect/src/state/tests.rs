//! The state machine on its own, with no socket, no store and no sleep. Times are milliseconds from the start.

use std::time::Duration;

use opcua::types::{MonitoredItemCreateResult, StatusCode, Variant};
use tagbridge_core::series::{Status, Value};
use tagbridge_model::config::{Config, Server};
use tagbridge_model::{Model, Unit};

use super::*;

const START: i64 = 1_800_000_000_000;
const SEMANTICS_CHANGED: u32 = 0x4000;

fn at(millis: i64) -> Time {
    Time::from_millis(START + millis)
}

fn update(value: i32, millis: i64) -> Update {
    Update {
        value: Variant::from(value),
        status: Status::GOOD,
        source: Some(at(millis)),
        server: Some(at(millis)),
    }
}

fn announcing(value: i32, millis: i64) -> Update {
    Update { status: Status(SEMANTICS_CHANGED), ..update(value, millis) }
}

/// One server with one tag, which is sampled every 100 ms.
struct Rig {
    state: SubscriptionState,
    server: Server,
    origin: Instant,
    handle: u32,
}

impl Rig {
    /// `server_keys` go in the server's section of the configuration, and `tag_keys` in the tag's table.
    fn connected(server_keys: &str, tag_keys: &str) -> Rig {
        let section = "[servers.plc]\nurl = 'opc.tcp://plc:4840'\nsecurity = 'none'\nsampling = '100ms'";
        let text = format!("site = 'a'\ndata_dir = 'data'\nmodels = 'models'\n{section}\n{server_keys}");
        let server = Config::from_toml("tagbridge.toml".as_ref(), &text).unwrap().servers["plc"].clone();
        let state = SubscriptionState::new(Default::default(), Default::default(), at(0));
        let mut rig = Rig { state, server, origin: Instant::now(), handle: 0 };
        rig.load_model(tag_keys);
        let namespaces = Namespaces::new(["ua", "own", "line"].map(String::from).into());
        rig.state.begin_session(namespaces, ServerFacts { has_events: true, ..Default::default() });
        rig.handle = rig.handle_of(Role::Tags);
        rig
    }

    /// The server has created every item, and has not yet sent a value.
    fn subscribed(server_keys: &str, tag_keys: &str) -> Rig {
        let (mut rig, group) = (Rig::connected(server_keys, tag_keys), Group::Values(100));
        rig.state.subscriptions.push(Subscription::new(1, group, Publishing::of(group), at(0), rig.origin));
        for (_, handle) in rig.state.items_to_create(false) {
            rig.state.create_request(handle, at(0)).unwrap();
            let result = MonitoredItemCreateResult {
                revised_sampling_interval: 100.0,
                revised_queue_size: 200,
                ..Default::default()
            };
            rig.state.item_created(handle, 1, &result, at(0));
        }
        rig
    }

    /// The tag has had the value 1 since 50 ms, and the watermark is at 900 ms.
    fn collecting(tag_keys: &str) -> Rig {
        let mut rig = Rig::subscribed("", tag_keys);
        assert_eq!(rig.publish(1000, [update(1, 50)]), "1@50 complete@900");
        rig
    }

    fn load_model(&mut self, tag_keys: &str) {
        let text = format!(
            "timezone = 'UTC'\n[assets.P]\nserver = 'plc'\n[assets.P.tags.a]\nnode = 'ns=2;s=1'\n{tag_keys}"
        );
        let model = Model::from_toml(&text).unwrap();
        self.state.remove_outdated_tags(Some(&self.server), &model);
        self.state.add_new_tags(&self.server, &model);
    }

    fn handle_of(&self, role: Role) -> u32 {
        self.state.handles_where(|item| item.parameters.role == role).next().unwrap()
    }

    fn instant(&self, millis: i64) -> Instant {
        self.origin + Duration::from_millis(millis as u64)
    }

    /// The server publishes these values of the tag at `millis`. Returns all actions since the last call.
    fn publish<const N: usize>(&mut self, millis: i64, updates: [Update; N]) -> String {
        self.publish_for(self.handle, millis, &updates)
    }

    fn publish_for(&mut self, handle: u32, millis: i64, updates: &[Update]) -> String {
        let message = self.state.open_message(1, Some(at(millis)), at(millis)).unwrap();
        updates.iter().for_each(|update| self.state.receive_value(&message, handle, update));
        self.state.close_message(message, false, self.instant(millis));
        self.actions()
    }

    fn poll(&mut self, millis: i64, value: Update) -> String {
        let poll = self.state.start_poll(at(millis), self.instant(millis)).unwrap();
        self.state.finish_poll(&poll, [value].into_iter(), at(millis), self.instant(millis));
        self.actions()
    }

    fn change_unit(&mut self, old: &str, new: &str) -> String {
        self.state.start_unit_check();
        self.state.unit_changed(self.handle, &Unit::new(old), &Unit::new(new));
        self.actions()
    }

    fn release_values(&mut self) -> String {
        self.state.release_values(self.handle);
        self.actions()
    }

    fn actions(&mut self) -> String {
        let millis = |time: Time| time.millis() - START;
        let words = self.state.take_actions().filter_map(|action| match action {
            Action::Sample { sample, .. } => {
                let value =
                    sample.value.as_ref().and_then(Value::integer).map_or("bad".into(), |it| it.to_string());
                Some(format!("{value}@{}", millis(sample.time)))
            }
            Action::Gap { window, reason, .. } => Some(format!("{reason}@{}", millis(window.start()))),
            Action::Withdraw { window, reason, .. } => {
                Some(format!("withdrawn:{reason}@{}..{}", millis(window.start()), millis(window.end())))
            }
            Action::Outage(from, reason) => Some(format!("all:{reason}@{}", millis(from))),
            Action::Watermark(time) => Some(format!("complete@{}", millis(time))),
            Action::HoldAgain { sample, .. } => Some(format!("holds@{}", millis(sample.time))),
            Action::RemoveTag { .. } => Some("removed".into()),
            Action::AddTag(_) | Action::AllowLateOutages(_) => None,
        });
        words.collect::<Vec<_>>().join(" ")
    }
}

#[test]
fn a_session_that_is_resumed_in_time_leaves_no_gap() {
    let mut rig = Rig::collecting("");
    rig.state.connection_lost(rig.instant(7000));
    rig.state.expire_session(rig.instant(6999));
    assert!(rig.state.resume_session(rig.instant(6999)));
    assert_eq!(rig.publish(7000, [update(2, 3000)]), "2@3000 complete@6900");
}

#[test]
fn a_session_that_is_not_resumed_leaves_one_gap_from_the_watermark() {
    let mut rig = Rig::collecting("");
    rig.state.connection_lost(rig.instant(7000));
    rig.state.expire_session(rig.instant(7000));
    rig.state.connection_lost(rig.instant(9000));
    assert!(!rig.state.resume_session(rig.instant(7001)));
    assert_eq!((rig.actions().as_str(), rig.state.items_to_create(false).len()), ("all:link_lost@900", 2));
}

#[test]
fn a_stall_is_a_gap_until_the_server_answers_and_its_queued_changes_fill_it() {
    let mut rig = Rig::collecting("");
    rig.state.stall();
    assert_eq!(rig.actions(), "all:link_lost@900");
    rig.state.end_stall(at(12_000), rig.instant(12_000));
    assert_eq!(rig.publish(12_000, [update(2, 5000)]), "holds@50 2@5000 complete@11900");
}

#[test]
fn a_lost_message_holds_the_watermark_and_is_a_gap_only_if_the_value_has_changed() {
    for (read, actions) in
        [(update(1, 50), "complete@2900"), (update(3, 1500), "overflow@900 3@1500 complete@2900")]
    {
        let mut rig = Rig::collecting("");
        rig.state.lose_message(1);
        assert_eq!(rig.publish(2000, []), "complete@900");
        let (handles, _) = rig.state.start_reread();
        rig.state.finish_reread(handles.into_iter().zip([read]), rig.instant(2500));
        assert_eq!(rig.publish(3000, []), actions);
    }
}

#[test]
fn an_overflow_bit_is_a_gap_up_to_the_value_that_carries_it() {
    let after_overflow = Update { status: Status(0x0480), ..update(9, 1700) };
    assert_eq!(Rig::collecting("").publish(2000, [after_overflow]), "overflow@900 9@1700 complete@1900");
}

#[test]
fn a_stopped_heartbeat_is_a_gap_from_its_last_change_until_its_next() {
    let mut rig = Rig::subscribed("heartbeat = { node = 'ns=2;s=9', within = '2s' }", "");
    let heartbeat = rig.handle_of(Role::Heartbeat);
    rig.publish(100, [update(1, 50)]);
    rig.publish_for(heartbeat, 500, &[update(7, 400)]);
    assert_eq!(rig.publish(3000, []), "all:stale@400 complete@2900");
    assert_eq!(rig.publish_for(heartbeat, 4000, &[update(8, 3800)]), "1@3800 complete@3900");
}

#[test]
fn a_value_that_stands_past_stale_after_is_a_gap_from_then() {
    assert_eq!(Rig::collecting("stale_after = '2s'").publish(3000, []), "stale@2050 complete@2900");
}

#[test]
fn changes_with_a_frozen_source_timestamp_lie_at_the_servers_time() {
    let frozen = |value, millis| Update { source: Some(at(50)), ..update(value, millis) };
    let actions = Rig::collecting("").publish(2000, [frozen(2, 1200), frozen(3, 1700)]);
    assert_eq!(actions, "2@1200 3@1700 complete@1900");
}

#[test]
fn a_reload_touches_only_a_tag_that_is_read_differently() {
    let mut rig = Rig::collecting("");
    rig.load_model("limits.high = 5");
    assert_eq!((rig.actions().as_str(), rig.state.items_to_delete.len()), ("", 0));
    rig.load_model("sampling = '1s'");
    assert_eq!((rig.actions().as_str(), rig.state.items_to_delete.len()), ("removed", 1));
    assert_eq!(
        rig.publish(2000, [update(2, 1500)]),
        "complete@1900",
        "a late value of the old item is dropped"
    );
}

#[test]
fn an_item_without_a_first_value_is_polled_until_its_subscription_delivers() {
    let mut rig = Rig::subscribed("", "");
    rig.publish(2000, []);
    assert!(rig.state.start_poll(at(2000), rig.instant(2000)).is_none());
    rig.publish(3500, []);
    assert_eq!(rig.poll(3600, update(1, -5000)), "1@3400");
    assert_eq!(rig.poll(4000, update(1, 4000)), "", "a new timestamp alone is no change");
    assert_eq!(rig.publish(4500, [update(2, 4300)]), "2@4300 complete@4400");
    assert!(rig.state.start_poll(at(9000), rig.instant(9000)).is_none());
}

#[test]
fn without_subscriptions_values_are_polled_and_the_watermark_waits_for_each_read() {
    let mut rig = Rig::connected("", "");
    rig.state.poll_instead(rig.handle, StatusCode::BadServiceUnsupported, at(0), rig.instant(0));
    assert_eq!(rig.poll(10, update(1, 5)), "1@5 complete@10");
    assert!(rig.state.start_poll(at(50), rig.instant(50)).is_none());
    rig.state.start_poll(at(100), rig.instant(100)).unwrap();
    rig.state.server_alive(at(900), rig.instant(900));
    assert_eq!(rig.actions(), "complete@100");
}

#[test]
fn a_refused_event_filter_is_retried_with_the_base_fields_and_then_later() {
    let mut rig = Rig::connected("", "");
    let (events, refused) = (rig.handle_of(Role::Events), StatusCode::BadTypeDefinitionInvalid);
    assert_eq!([(); 2].map(|()| rig.state.item_refused(events, refused, at(0))), [true, false]);
    assert!(rig.state.has_items_to_retry());
    assert!(rig.state.item_warnings()[0].summary.contains("BadTypeDefinitionInvalid"));
}

#[test]
fn values_after_an_announced_change_wait_and_lose_nothing_if_the_unit_is_the_same() {
    let mut rig = Rig::collecting("");
    assert_eq!(rig.publish(2000, [announcing(2, 1200), update(3, 1300)]), "complete@1200");
    rig.state.start_unit_check();
    rig.publish(2500, [announcing(4, 2200)]);
    assert_eq!(rig.release_values(), "2@1200 3@1300", "the second announcement came too late for that read");
    assert_eq!(rig.publish(6000, []), "unit_changed@2200 complete@5900");
    rig.state.start_unit_check();
    assert_eq!((rig.release_values().as_str(), rig.state.has_held_values()), ("4@2200", false));
}

#[test]
fn values_wait_if_the_unit_could_not_be_read_before_subscribing() {
    let mut rig = Rig::subscribed("", "");
    rig.state.hold_until_unit_is_read(rig.handle);
    assert_eq!(rig.publish(1000, [update(4, 50)]), "complete@900");
    rig.change_unit("kPa", "bar");
    assert_eq!(rig.release_values(), "4@50");
}

#[test]
fn a_changed_unit_ends_the_old_value_before_any_new_one_is_stored() {
    let mut rig = Rig::collecting("");
    rig.publish(2000, [announcing(4, 1100), announcing(400, 1200), update(401, 1300)]);
    assert_eq!(rig.change_unit("bar", "kPa"), "unit_changed@1100");
    assert_eq!(rig.release_values(), "400@1200 401@1300");
}

#[test]
fn a_tag_whose_own_unit_is_out_of_date_stores_nothing_until_it_is_edited() {
    let mut rig = Rig::collecting("unit = 'bar'");
    rig.publish(2000, [announcing(400, 1200)]);
    rig.change_unit("bar", "kPa");
    assert_eq!(rig.release_values(), "unit_changed@1200");
    rig.load_model("unit = 'bar'\nlimits.high = 5");
    assert_eq!(rig.publish(3000, [update(401, 2500)]), "unit_changed@2500 complete@2900");
    rig.load_model("unit = 'kPa'");
    assert_eq!(rig.publish(4000, [update(402, 3500)]), "402@3500 complete@3900");
}

#[test]
fn after_a_step_of_our_clock_values_go_on_at_the_new_time() {
    let mut rig = Rig::collecting("");
    rig.state.clock_stepped(at(1000), at(-60_000));
    let message = rig.state.open_message(1, Some(at(-59_000)), at(-59_000)).unwrap();
    rig.state.receive_value(&message, rig.handle, &Update { source: None, ..update(2, -59_500) });
    rig.state.close_message(message, false, rig.instant(2000));
    assert_eq!(rig.actions(), "2@-59500 complete@-59100");
}

#[test]
fn a_unit_that_changed_without_notice_withdraws_the_values_since_it_was_last_confirmed() {
    for keys in ["", "unit = 'bar'", "unit = 'barg'"] {
        let mut rig = Rig::collecting(keys);
        rig.state.confirmations.confirm(ConfirmedProperty::Unit, rig.handle, at(900));
        rig.publish(2000, []);
        assert!(rig.state.unconfirmed_items(ConfirmedProperty::Unit).is_empty(), "it has no new value");
        rig.publish(3000, [update(400, 2500)]);
        assert_eq!(rig.state.unconfirmed_items(ConfirmedProperty::Unit), [rig.handle]);
        assert_eq!(rig.change_unit("bar", "kPa"), "withdrawn:unit_changed@1900..2900 unit_changed@2900");
        rig.release_values();
        assert_eq!(rig.publish(4000, [update(401, 3500)]).contains("401@"), keys.is_empty(), "{keys}");
    }
}
