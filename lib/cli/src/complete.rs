//! Completion scripts. Where the table offers no word, each shell falls back on file names.

use crate::{Command, Failure, Flag, Program, Result};

impl Program {
    pub fn completions(&self, shell: &str) -> Result<String> {
        match shell {
            "bash" => Ok(self.bash()),
            "zsh" => Ok(format!("autoload -U +X bashcompinit && bashcompinit\n{}", self.bash())),
            "fish" => Ok(self.fish()),
            "powershell" | "pwsh" => Ok(self.powershell()),
            _ => Err(Failure::Usage(format!(
                "no completions for '{shell}'; choose bash, zsh, fish or powershell"
            ))),
        }
    }

    /// The top level, then each command.
    fn contexts(&self) -> impl Iterator<Item = Option<&'static Command>> {
        [None].into_iter().chain(self.listed_commands().map(Some))
    }

    fn command_names(&self) -> Vec<&'static str> {
        self.listed_commands().map(|command| command.name).collect()
    }

    fn operand_words(&self, context: Option<&Command>) -> String {
        context.map_or(self.command_names().join(" "), |command| command.choices.join(" "))
    }

    fn flag_words(&self, context: Option<&'static Command>) -> String {
        let words = self.flags_of(context).into_iter().map(|flag| format!("--{}", flag.long));
        words.collect::<Vec<_>>().join(" ")
    }

    fn bash(&self) -> String {
        let (name, commands) = (self.name, self.command_names().join("|"));
        let mut cases = String::new();
        for context in self.contexts() {
            let command = context.map_or("", |command| command.name);
            for flag in self.flags_of(context).iter().filter(|flag| flag.value.is_some()) {
                let words = flag.choices.join(" ");
                cases += &format!("    {command}:--{}:*) words='{words}' ;;\n", flag.long);
            }
            cases += &format!("    {command}:*:-*) words='{}' ;;\n", self.flag_words(context));
            cases += &format!("    {command}:*) words='{}' ;;\n", self.operand_words(context));
        }
        format!(
            r#"_{name}() {{
  local current=${{COMP_WORDS[COMP_CWORD]}} command= words= i
  for ((i = COMP_CWORD - 1; i > 0; i--)); do
    case ${{COMP_WORDS[i]}} in {commands}) command=${{COMP_WORDS[i]}} ;; esac
  done
  case $command:${{COMP_WORDS[COMP_CWORD-1]}}:$current in
{cases}  esac
  COMPREPLY=($(compgen -W "$words" -- "$current"))
}}
complete -o default -F _{name} {name}
"#
        )
    }

    fn fish(&self) -> String {
        let mut script = String::new();
        for context in self.contexts() {
            let when = context.map_or("__fish_use_subcommand".into(), |command| {
                format!("__fish_seen_subcommand_from {}", command.name)
            });
            let start = format!("complete -c {} -n '{when}'", self.name);
            script += &format!("{start} -a '{}'\n", self.operand_words(context));
            for Flag { long, value, choices, help, .. } in self.flags_of(context) {
                let takes = match (value, choices) {
                    (None, _) => String::new(),
                    (Some(_), []) => " -r".into(),
                    (Some(_), _) => format!(" -x -a '{}'", choices.join(" ")),
                };
                let help = help.replace('\\', r"\\").replace('\'', r"\'");
                script += &format!("{start} -l {long}{takes} -d '{help}'\n");
            }
        }
        script
    }

    fn powershell(&self) -> String {
        let rows = self.contexts().map(|context| {
            let command = context.map_or("", |command| command.name);
            let (operands, flags) = (self.operand_words(context), self.flag_words(context));
            format!("    '{command}' = '{operands} {flags}'\n")
        });
        format!(
            r#"Register-ArgumentCompleter -Native -CommandName '{}' -ScriptBlock {{
  param($current, $line)
  $words = @{{
{}  }}
  $command = $line.CommandElements.Value | Where-Object {{ $_ -and $words.ContainsKey($_) }}
  -split $words["$($command | Select-Object -First 1)"] | Where-Object {{ $_ -like "$current*" }}
}}
"#,
            self.name,
            rows.collect::<String>(),
        )
    }
}
