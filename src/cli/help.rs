//! The front page of `--help`. clap lists commands under one heading, and ours are too many for that.

use std::fmt::Write;

use clap::Command;

const GROUPS: [(&str, &[&str]); 5] = [
    ("Run a client on Cursor's models", &["codex", "claude"]),
    ("Hand work to Cursor", &["run", "review", "job", "undo", "agents", "mcp"]),
    ("The gateway", &["start", "stop", "status", "open", "serve", "key"]),
    ("Your account", &["login", "models", "usage"]),
    ("Set-up", &["install", "uninstall", "doctor", "completions"]),
];

const EXAMPLES: &str = "  cursor-relay codex                   Codex on your Cursor plan; asks for the key once
  cursor-relay --backend fake claude   Try it with no key and no cost
  cursor-relay run \"Fix the tests\"     Have Cursor do a task in this folder

`cursor-relay help COMMAND` says more.";

pub fn with_groups(command: Command) -> Command {
    let (heading, literal) = (*command.get_styles().get_header(), *command.get_styles().get_literal());
    let mut groups = String::new();
    for (title, names) in GROUPS {
        writeln!(groups, "{heading}{title}:{heading:#}").ok();
        for subcommand in names.iter().filter_map(|name| command.find_subcommand(name)) {
            let (name, about) = (subcommand.get_name(), subcommand.get_about().cloned().unwrap_or_default());
            writeln!(groups, "  {literal}{name:<13}{literal:#}{about}").ok();
        }
        groups.push('\n');
    }
    command.help_template(format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n\n{groups}{heading}Options:{heading:#}\n{{options}}\n\n\
         {heading}Examples:{heading:#}\n{EXAMPLES}\n"
    ))
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn every_command_is_in_a_group() {
        let command = crate::cli::Cli::command();
        let mut shown: Vec<_> =
            command.get_subcommands().filter(|it| !it.is_hide_set()).map(|it| it.get_name()).collect();
        let mut grouped = super::GROUPS.map(|(_, names)| names).concat();
        shown.sort_unstable();
        grouped.sort_unstable();
        assert_eq!(shown, grouped);
    }
}
