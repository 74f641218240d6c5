# The three variables are set above this line. The check gets a process of its own, as it may call `exit`.
try { [Console]::OutputEncoding = [Text.UTF8Encoding]::new($false) } catch { }
if ($args[0] -eq 'inner') {
    try {
        Set-Location -LiteralPath $check_root -ErrorAction Stop
        $check_body = [scriptblock]::Create($check_command).Ast.EndBlock
        # As in sh, the last statement decides.
        $check_last = $check_body.Statements[-1]
        . ([scriptblock]::Create($check_command.Substring(0, $check_last.Extent.StartOffset))) | Out-Host
        $global:LASTEXITCODE = 0
        $check_statement = [scriptblock]::Create("$($check_last.Extent.Text)`n`$check_had_no_error = `$?")
        $check_values = @(. $check_statement)
        $check_values | Out-Host
    } catch {
        $_ | Out-Host
        exit 1
    }
    if (-not $check_had_no_error) { exit $(if ($LASTEXITCODE) { $LASTEXITCODE } else { 1 }) }
    # PowerShell sees no error in a test that is false, or in a search that finds nothing.
    $check_is_false = @($check_values | Where-Object { $_ -is [bool] -and -not $_ }).Count -gt 0
    $check_step = @($check_last.PipelineElements)[-1]
    $check_is_search = $check_step -is [Management.Automation.Language.CommandAst] -and
        $check_step.GetCommandName() -in 'Select-String', 'sls'
    exit [int]($check_is_false -or ($check_is_search -and -not $check_values))
}

$run = [IO.Directory]::CreateDirectory("$check_runs/run.$([guid]::NewGuid())").FullName
# The pauses keep the two stamps apart from the files' times, as their clock moves in steps.
Start-Sleep -Milliseconds 20
Set-Content -LiteralPath "$run/began" -Value ''
& (Get-Process -Id $PID).Path -NoProfile -NonInteractive -ExecutionPolicy Bypass -File $PSCommandPath inner 2>&1 |
    ForEach-Object { "$_" } | Out-File -LiteralPath "$run/output" -Encoding utf8
$code = if ($null -eq $LASTEXITCODE) { 1 } else { $LASTEXITCODE }
Start-Sleep -Milliseconds 20
Set-Content -LiteralPath "$run/exit-code" -Value $code -Encoding ascii
Get-Content -LiteralPath "$run/output" -Tail 200
"[exit code $code; the whole output is in $run/output]"
exit $code
