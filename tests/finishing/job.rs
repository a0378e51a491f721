//! Whole jobs, from one prompt to landed code.

use kelpie::demo::job;

use super::*;

#[test]
fn two_clashing_parts_and_one_that_needs_both_land_in_three_parent_calls() {
    let world = World::with_brain(|request, _| Some(job::brain(request)));
    world.commit("Start text.sh", &job::FILES).unwrap();
    let answer = world.print(job::PROMPT);
    assert_eq!(answer.matches("): landed (").count(), 3, "{answer}");
    assert_eq!(sh(&world, "sh text.sh shout dog"), "GOD!");
    let requests = world.parent_requests();
    assert!(requests.len() <= 3, "the parent made {} calls", requests.len());
    let messages = requests.last().unwrap().messages().iter();
    let calls = messages.filter_map(|message| message["tool_calls"].as_array()).flatten();
    assert_eq!(calls.map(|call| &call["function"]["name"]).collect::<Vec<_>>(), ["AgentCreate"; 3]);
    let repairs: u32 = world.workers().iter().map(|worker| worker.repairs).sum();
    assert_eq!(repairs, 2, "one wrong answer and one conflict");
    until("no worktree", || world.workers().iter().all(|worker| worker.worktree().is_none()));
    assert_eq!(sh(&world, "git status --short; git branch; git worktree list | wc -l | tr -d ' '"), "* main\n1");
}

/// No line is bad, and no two share a key. Two changes that each pass can break this together.
const VERIFY: &str = "! grep -q bad *.txt && test -z \"$(grep -h ^key *.txt | sort | uniq -d)\"";

#[test]
fn twenty_overlapping_workers_never_break_the_branch_and_lose_nothing() {
    let seed: u64 = std::env::var("KELPIE_TEST_SEED").map_or(7, |seed| seed.parse().unwrap());
    let mut state = seed;
    let mut draw = |choices: u64| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 33) % choices
    };
    let world = World::new().with(json!({ "maxRepairs": 3 }));
    world.commit("Files", &[("0.txt", "\n"), ("1.txt", "\n"), ("2.txt", "\n"), ("3.txt", "\n")]).unwrap();
    let start = world.git(&["rev-parse", "main"]);
    let workers = (0..20).map(|index| {
        let edit = format!("echo change-{index}. >> {}.txt", draw(4));
        let resolve = "perl -ni -e 'print unless /^(<{7}|={7}|>{7})/' *.txt";
        let mend = format!("{resolve}; rm -f own-{index}.txt");
        let steps: Vec<Step> = match draw(7) {
            0 => vec![bash(&edit), Step::Refuse(401, "no key".into())],
            kind => {
                let (flaw, repair) = match kind {
                    1 => ("bad", resolve),
                    2 => ("bad", mend.as_str()),
                    3 => ("key", resolve),
                    4 => ("key", mend.as_str()),
                    _ => ("fine", resolve),
                };
                let first = format!("{edit}; echo {flaw} > own-{index}.txt");
                [first.as_str(), repair, repair, repair].into_iter().flat_map(does).collect()
            }
        };
        create(&format!("w{index}"), steps, json!({ "land": true, "verify": VERIFY }))
    });
    world.print(&script([together(workers)]));

    let heard = world.parent_requests().last().unwrap().heard();
    let workers = world.workers();
    assert_eq!(workers.len(), 20);
    for worker in &workers {
        assert_has(&heard, &format!("{} ({}): {}", worker.name, worker.todo.as_ref().unwrap().id, worker.state()));
        let holder = if worker.state() == "landed" { "main" } else { branch(worker) };
        world.git(&["grep", "-F", &format!("change-{}.", &worker.name[1..]), holder]);
        if holder != "main" {
            assert_has(&heard, holder);
        }
    }
    let landed = workers.iter().filter(|worker| worker.state() == "landed").count();
    let log = world.git(&["reflog", "--format=%H", "main"]);
    let tips: Vec<_> = log.lines().take_while(|tip| *tip != start).collect();
    assert!(tips.len() == landed && (2..20).contains(&landed), "seed {seed}: {landed} landed, {tips:?}");
    assert_eq!(world.git(&["status", "--short"]), "");
    for tip in tips {
        sh(&world, &format!("git checkout -q {tip}; ({VERIFY}) && ! grep -q '^<<<' *.txt"));
    }
}
