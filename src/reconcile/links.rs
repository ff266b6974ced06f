//! Finds the call that started each subagent, by the most certain evidence that there is.

use std::time::Duration;

use foldhash::{HashMap, HashSet};

use super::nearest::{Timed, pair_nearest};
use super::{Entry, Index, Kin, Link, Roster, digest_or_zero};
use crate::columnar::record;
use crate::model::{LinkSource, Place, SpawnClues, Time, digest, digest_of, plain_tool_id};

/// How far apart a call and a subagent may start, when little else ties them.
const WINDOW: i64 = 10 * Time::SECOND;
pub const SUBAGENT_WINDOW: Duration = Duration::from_micros(WINDOW as u64);

record! {
    /// The columns of a tool call that linking needs.
    pub struct Call {
        tool_id: String,
        place: Place,
        started_at: Option<Time>,
        ended_at: Option<Time>,
        spawn: SpawnClues,
    }
}

impl Call {
    fn start(&self) -> i64 {
        Time::or_last(self.started_at)
    }
}

/// A subagent: its turns in order, and what its first one says.
struct Agent<'a> {
    turns: Vec<Index>,
    first: &'a Entry,
    kin: &'a Kin,
    link: Option<Link>,
}

fn key(kind: LinkSource, scope: u64, value: u64) -> u64 {
    digest_of(&[[kind as u64, scope, value].map(u64::to_le_bytes).as_flattened()])
}

struct Linker<'a> {
    roster: &'a Roster,
    /// In time order, each with its turn.
    calls: Vec<(Call, Index)>,
    /// By what they could be found by, in their session and in none.
    calls_by_key: HashMap<u64, Vec<usize>>,
    /// Turns of commands that an agent carried out.
    commands_by_key: HashMap<u64, Index>,
    taken: HashSet<usize>,
}

impl Roster {
    /// Returns a test for the calls that [`Self::link`] needs.
    pub fn call_filter(&self) -> impl Fn(&Call) -> bool + Sync + use<> {
        let declared: HashSet<u64> =
            self.kin.values().filter_map(|kin| kin.clues.declared_tool_id.as_deref().map(digest)).collect();
        move |call| call.spawn != SpawnClues::default() || declared.contains(&digest(plain_tool_id(&call.tool_id)))
    }

    /// Only after every row has been counted. The `window` is for links by type and time.
    pub fn link(&mut self, calls: Vec<Call>, window: Duration) {
        self.renumber();
        for (turn, link) in Linker::new(self, calls).links(window) {
            self.kin.entry(turn).or_default().link = Some(link);
        }
        self.find_roots();
    }
}

impl<'a> Linker<'a> {
    fn new(roster: &'a Roster, calls: Vec<Call>) -> Self {
        let mut calls: Vec<_> =
            calls.into_iter().filter_map(|call| roster.find(call.place.turn_id).map(|turn| (call, turn))).collect();
        calls.sort_unstable_by(|(a, _), (b, _)| (a.start(), &a.tool_id).cmp(&(b.start(), &b.tool_id)));
        let mut calls_by_key: HashMap<u64, Vec<usize>> = HashMap::default();
        for (index, (call, turn)) in calls.iter().enumerate() {
            let values = [
                (LinkSource::Declared, Some(plain_tool_id(&call.tool_id))),
                (LinkSource::Result, call.spawn.agent_id.as_deref()),
                (LinkSource::Workflow, call.spawn.run_id.as_deref()),
                (LinkSource::Name, call.spawn.agent_name.as_deref()),
            ];
            for (kind, value) in values.into_iter().filter_map(|(kind, value)| Some((kind, digest(value?)))) {
                for scope in [roster.turns[*turn].standing.session, 0] {
                    calls_by_key.entry(key(kind, scope, value)).or_default().push(index);
                }
            }
        }
        let mut commands: Vec<_> = roster.kin.iter().map(|(turn, kin)| (&roster.turns[*turn], *turn, kin)).collect();
        commands.retain(|(entry, ..)| entry.agent == 0 && entry.is_original());
        commands.sort_unstable_by_key(|(entry, ..)| entry.standing.turn_id);
        let commands_by_key = commands.into_iter().flat_map(|(entry, turn, kin)| {
            let prompt_id = kin.clues.prompt_id.as_deref().filter(|_| entry.first_generation == 0);
            let values = kin.clues.launched_agent_id.as_deref().into_iter().chain(prompt_id);
            values.map(move |value| (key(LinkSource::Command, entry.standing.session, digest(value)), turn))
        });
        Self { roster, calls, calls_by_key, commands_by_key: commands_by_key.collect(), taken: HashSet::default() }
    }

    fn links(mut self, window: Duration) -> Vec<(Index, Link)> {
        let mut agents = self.agents();
        for agent in &mut agents {
            agent.link = self.exact_link(agent);
        }
        self.guess(&mut agents, LinkSource::Prompt, true, u64::MAX);
        // A fork may hold the call.
        self.guess(&mut agents, LinkSource::Prompt, false, WINDOW as u64);
        self.guess(&mut agents, LinkSource::TypeAndTime, true, window.as_micros() as u64);

        let mut links = Vec::new();
        for Agent { turns, first, link, .. } in agents {
            let mut current = link;
            let mentions = self.calls_named(LinkSource::Result, first.standing.session, first.agent);
            for (place, turn) in turns.into_iter().enumerate() {
                let started =
                    mentions.partition_point(|call| self.calls[*call].0.start() <= self.roster.turns[turn].started_at);
                let resume = mentions[..started]
                    .last()
                    .filter(|call| place > 0 && self.calls[**call].0.start() > first.started_at);
                if let Some(call) = resume {
                    let agent_type = current.and_then(|link| link.agent_type);
                    current = Some(Link { agent_type, ..self.link_to(*call, LinkSource::Resume) });
                }
                links.extend(current.clone().map(|link| (turn, link)));
            }
        }
        links
    }

    fn agents(&self) -> Vec<Agent<'a>> {
        let Roster { turns, kin, .. } = self.roster;
        let mut order: Vec<Index> =
            kin.keys().copied().filter(|turn| turns[*turn].agent != 0 && turns[*turn].has_row()).collect();
        order.sort_unstable_by_key(|turn| (turns[*turn].thread(), turns[*turn].number));
        let threads = order.chunk_by(|a, b| turns[*a].thread() == turns[*b].thread());
        threads
            .map(|thread| Agent { turns: thread.to_vec(), first: &turns[thread[0]], kin: &kin[&thread[0]], link: None })
            .collect()
    }

    fn calls_named(&self, kind: LinkSource, scope: u64, value: u64) -> &[usize] {
        self.calls_by_key.get(&key(kind, scope, value)).map_or(&[], Vec::as_slice)
    }

    fn link_to(&self, call: usize, source: LinkSource) -> Link {
        let (call, parent) = &self.calls[call];
        Link { source, parent: *parent, tool_id: Some(call.tool_id.clone()), agent_type: call.spawn.agent_type.clone() }
    }

    fn exact_link(&mut self, Agent { first, kin, .. }: &Agent) -> Option<Link> {
        let session = first.standing.session;
        let values = [
            (LinkSource::Declared, digest_or_zero(kin.clues.declared_tool_id.as_deref())),
            (LinkSource::Result, first.agent),
            (LinkSource::Workflow, digest_or_zero(kin.run_id.as_deref())),
            (LinkSource::Name, digest_or_zero(kin.name.as_deref())),
        ];
        let is_another_thread = |call: &&usize| self.roster.turns[self.calls[**call].1].thread() != first.thread();
        let found = values.into_iter().find_map(|(kind, value)| {
            // The latest to have started before the agent did, or else the first.
            let nearest = |scope| {
                let calls = self.calls_named(kind, scope, value);
                let (before, after) =
                    calls.split_at(calls.partition_point(|call| self.calls[*call].0.start() <= first.started_at));
                before.iter().rev().chain(after).find(is_another_thread).copied()
            };
            // A fork may hold the call. Short ids recur between sessions, so the times have to agree.
            let in_fork = || {
                let call = nearest(0).filter(|_| kind != LinkSource::Name)?;
                let (Call { ended_at, .. }, start) = (&self.calls[call].0, self.calls[call].0.start());
                let is_during = (start.saturating_sub(WINDOW)..=Time::or_last(*ended_at).saturating_add(WINDOW))
                    .contains(&first.started_at);
                (is_during || kind == LinkSource::Workflow).then_some(call)
            };
            Some((kind, nearest(session).or_else(in_fork)?))
        });
        if let Some((kind, call)) = found {
            self.taken.insert(call);
            return Some(self.link_to(call, kind));
        }
        let mut values = [first.agent, digest_or_zero(kin.clues.prompt_id.as_deref())].into_iter();
        let parent = values.find_map(|value| self.commands_by_key.get(&key(LinkSource::Command, session, value)))?;
        kin.clues.declared_tool_id.is_none().then_some(Link {
            source: LinkSource::Command,
            parent: *parent,
            tool_id: None,
            agent_type: None,
        })
    }

    /// Pairs the agents and calls that nothing has claimed, by equal prompt or by equal type.
    fn guess(&mut self, agents: &mut [Agent], kind: LinkSource, in_session: bool, window: u64) {
        let timed =
            |session: u64, prompt: Option<i64>, agent_type: Option<&str>, at: i64, index: usize| -> Option<Timed> {
                let value =
                    if kind == LinkSource::Prompt { prompt? as u64 } else { digest(&agent_type?.to_lowercase()) };
                (window == u64::MAX || at != i64::MAX)
                    .then(|| (key(kind, if in_session { session } else { 0 }, value), at, index))
            };
        let unlinked = agents
            .iter()
            .enumerate()
            .filter(|(_, agent)| agent.link.is_none() && agent.kin.clues.declared_tool_id.is_none());
        let unlinked = unlinked.filter_map(|(index, Agent { first, kin, .. })| {
            timed(
                first.standing.session,
                kin.clues.prompt_digest,
                kin.clues.declared_type.as_deref(),
                first.started_at,
                index,
            )
        });
        let free = self
            .calls
            .iter()
            .enumerate()
            .filter(|(index, (call, _))| call.spawn.agent_id.is_none() && !self.taken.contains(index));
        let free = free.filter_map(|(index, (call, turn))| {
            let session = self.roster.turns[*turn].standing.session;
            timed(session, call.spawn.prompt_digest, call.spawn.agent_type.as_deref(), call.start(), index)
        });
        for (agent, call) in pair_nearest(unlinked.collect(), free.collect(), window) {
            if self.roster.turns[self.calls[call].1].thread() != agents[agent].first.thread() {
                self.taken.insert(call);
                agents[agent].link = Some(self.link_to(call, kind));
            }
        }
    }
}
