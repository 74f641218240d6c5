$run = (New-Item -ItemType Directory -Path "$check_runs/run.$([guid]::NewGuid())").FullName
# The pauses keep the two stamps apart from the files' times, as their clock moves in steps.
Start-Sleep -Milliseconds 20
Set-Content -LiteralPath "$run/began" -Value ''
Set-Location -LiteralPath $check_root
$encoded = [Convert]::ToBase64String([Text.Encoding]::Unicode.GetBytes($check_command))
powershell -NoProfile -OutputFormat Text -EncodedCommand $encoded 2>&1 | Out-File -LiteralPath "$run/output" -Encoding utf8
$code = $LASTEXITCODE
Start-Sleep -Milliseconds 20
Set-Content -LiteralPath "$run/exit-code" -Value $code -Encoding ascii
Get-Content -LiteralPath "$run/output" -Tail 200
"[exit code $code; the whole output is in $run/output]"
exit $code
